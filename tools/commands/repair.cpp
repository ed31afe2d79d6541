#include "packer/integrity/repair.h"

#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> finish(Session& session, RepairReport done) {
  const Status repaired = repair(*TRY(session.writable()), progress_on(session.console), done);
  // What was done and lost so far must be told even if the rest failed.
  if (!repaired) done.losses.push_back({"", "repair stopped: " + repaired.error().message});
  std::string text;
  for (const std::string& action : done.actions) text += action + "\n";
  text += damage_as_text("not saved", done.losses);
  return report(
      session, Json().texts("actions", done.actions).objects("losses", damage_as_json(done.losses)),
      text.empty() ? "nothing to repair\n" : text, done.losses.empty() ? 0 : 1);
}

Result<int> repair_alone(const Arguments& arguments, Console& console) {
  RepairReport done;
  const auto volume = TRY(open_repairing(TRY(store_of(arguments.get(kTarget.name))),
                                         {.holder = "packfs repair"}, progress_on(console), done));
  Session session{*volume, console, arguments};
  return close_after(*volume, finish(session, std::move(done)), console);
}

}  // namespace

Command repair_command() {
  return {.name = "repair",
          .summary = "Mend a damaged store, destroying nothing, and say what could not be saved",
          .example = "packfs repair ./store",
          .parameters = {kTarget, kJson},
          .on_store = [](Session& session) { return finish(session, {}); },
          .alone = repair_alone};
}

}  // namespace packfs

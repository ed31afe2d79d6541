#include "packer/integrity/check.h"

#include "packer/integrity/parity_check.h"
#include "packer/objects/remote/connect.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> print(Console& console, const Arguments& arguments, const CheckReport& found) {
  const bool sound = found.damage.empty();
  std::vector<std::string> healed;
  std::string notes;
  for (const auto& [object, note] : found.healed) {
    healed.push_back(object);
    notes += fmt::format("healed: {}\n", note);
  }
  Json json;
  json.flag("sound", sound)
      .number("files", found.files)
      .number("bytes_read", found.bytes)
      .objects("damage", damage_as_json(found.damage))
      .texts("healed", healed);
  const std::string text =
      fmt::format("checked {} files and read {}: {}\n", found.files, format_size(found.bytes),
                  sound ? "no damage" : "damage found; 'packfs repair' mends what can be");
  return report(console, arguments, json, notes + damage_as_text("damaged", found.damage) + text,
                sound ? 0 : 1);
}

Result<int> run_parity_check(Safeguards& safeguards, bool heals, const Arguments& arguments,
                             Console& console) {
  const ParityReport found = TRY(check_by_parity(safeguards, heals, progress_on(console)));
  const bool sound = found.damaged.empty() && found.mendable.empty();
  std::string text;
  for (const auto& [label, names] : {std::pair{"healed", &found.healed},
                                     {"damaged, but a writer can heal it", &found.mendable},
                                     {"damaged", &found.damaged}}) {
    for (const std::string& name : *names) text += fmt::format("{}: {}\n", label, printable(name));
  }
  text += fmt::format("compared {} objects with their parity, and {} have none that is sound: {}\n",
                      found.objects - found.unprotected.size(), found.unprotected.size(),
                      sound ? "no damage found" : "damage found");
  Json json;
  json.flag("sound", sound)
      .number("objects", found.objects)
      .texts("healed", found.healed)
      .texts("mendable", found.mendable)
      .texts("damaged", found.damaged)
      .texts("unprotected", found.unprotected);
  return report(console, arguments, json, text, sound ? 0 : 1);
}

Result<int> check_parity_alone(const std::string& store, const Arguments& arguments,
                               Console& console) {
  const GuardedStore stored = TRY(open_without_key(store));
  // On read-only media it only reports.
  const auto lock = stored.backend->url().empty() ? stored.backend->directory().lock("packfs check")
                                                  : fail(EROFS);
  return run_parity_check(*stored.safeguards, lock.has_value(), arguments, console);
}

Result<int> run_check(Session& session) {
  if (session.arguments.has("--parity"))
    return run_parity_check(session.volume.safeguards(), session.volume.url().empty(),
                            session.arguments, session.console);
  return print(
      session.console, session.arguments,
      TRY(check(session.volume, session.arguments.has("--data"), progress_on(session.console))));
}

Result<int> check_alone(const Arguments& arguments, Console& console) {
  const std::string store = TRY(store_of(arguments.get(kTarget.name)));
  if (arguments.has("--parity")) return check_parity_alone(store, arguments, console);
  const auto run_on = [&](const auto& opened) -> Result<int> {
    if (opened.failed_with(kDamaged))
      return print(console, arguments, {.damage = {{"", opened.error().message}}});
    if (!opened) return fail(opened.error());
    Session session{**opened, console, arguments};
    return run_check(session);
  };
  const auto writer = open_writer(store, {.holder = "packfs check"});
  if (writer.failed_with(EROFS) || writer.failed_with(EACCES) ||
      (is_url(store) && writer.failed_with(EBUSY)))
    return run_on(open_reader(store));
  return writer ? close_after(**writer, run_on(writer), console) : run_on(writer);
}

}  // namespace

Command check_command() {
  return {.name = "check",
          .summary = "Verify a store, and name the files that are damaged",
          .example = "packfs check ./store --data",
          .parameters = {kTarget,
                         {Parameter::Kind::kFlag, "--data", "read every byte, too"},
                         {Parameter::Kind::kFlag, "--parity",
                          "only compare each object with its parity, which needs no key"},
                         kJson},
          .on_store = run_check,
          .alone = check_alone};
}

}  // namespace packfs

#include "packer/integrity/check.h"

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

Result<int> run_check(Session& session) {
  return print(
      session.console, session.arguments,
      TRY(check(session.volume, session.arguments.has("--data"), progress_on(session.console))));
}

Result<int> check_alone(const Arguments& arguments, Console& console) {
  const std::string store = TRY(store_of(arguments.get(kTarget.name)));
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
  return {
      .name = "check",
      .summary = "Verify a store, and name the files that are damaged",
      .example = "packfs check ./store --data",
      .parameters = {kTarget, {Parameter::Kind::kFlag, "--data", "read every byte, too"}, kJson},
      .on_store = run_check,
      .alone = check_alone};
}

}  // namespace packfs

#include "fusefs/mounts/mountpoint.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/keys.h"
#include "tools/commands/support/report.h"
#include "tools/daemon/diagnosis.h"

namespace packfs {
namespace {

Result<MountOptions> mount_in_question(const Arguments& arguments) {
  MountOptions options;
  for (const std::string& list : arguments.all("-o")) TRY(as_usage(options.add(list)));
  TRY(load_keys(options));
  if (arguments.has("STORE")) TRY(as_usage(options.set_store(arguments.get("STORE"))));
  if (arguments.has("DIR")) {
    options.mountpoint = TRY(canonical_path(arguments.get("DIR")));
  } else if (const auto mount = find_mount(options.store)) {
    options.mountpoint = mount->mountpoint;
    options.read_only = mount->read_only;
    TRY(options.set_store(TRY(store_behind(*mount))));
  }
  return options;
}

Result<int> run_doctor(const Arguments& arguments, Console& console) {
  bool ready = true;
  std::string text;
  std::vector<Json> checks;
  for (const auto& [subject, outcome] : diagnose(TRY(mount_in_question(arguments)))) {
    const std::string& detail = outcome ? *outcome : outcome.error().message;
    ready &= outcome.has_value();
    text += fmt::format("{:<9}{:<13}{}\n", outcome ? "ok" : "PROBLEM", subject, detail);
    checks.emplace_back().text("subject", subject).flag("ok", !!outcome).text("detail", detail);
  }
  Json json;
  json.flag("ok", ready).objects("checks", checks);
  return report(console, arguments, json, text, ready ? 0 : 1);
}

}  // namespace

Command doctor_command() {
  using enum Parameter::Kind;
  return {.name = "doctor",
          .summary = "Explain why a mount will not work here; change nothing",
          .example = "packfs doctor ./store ./landing -o allow_other",
          .parameters = {{kOptional, "STORE", "as for mount, or where a store is mounted"},
                         {kOptional, "DIR", "as for mount"},
                         {kOption, "-o", "as for mount", "OPTIONS"},
                         kJson},
          .alone = run_doctor};
}

}  // namespace packfs

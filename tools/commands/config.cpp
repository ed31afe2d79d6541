#include "tools/commands/commands.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

Result<int> run_config(Session& session) {
  const Arguments& arguments = session.arguments;
  const Settings settings = session.volume.live_settings().configured();
  Json json;
  std::string text;
  if (!arguments.has("NAME")) {
    for (const Setting& setting : all_settings()) {
      json.text(std::string(setting.name), setting.get(settings));
      text += fmt::format("{:<19} = {:<8} # {}\n", setting.name, setting.get(settings),
                          setting.meaning);
    }
    return report(session, json, text);
  }
  const Setting& setting = *TRY(as_usage(find_setting(arguments.get("NAME"))));
  if (!arguments.has("VALUE")) {
    json.text(std::string(setting.name), setting.get(settings));
    return report(session, json, setting.get(settings) + "\n");
  }
  TRY(as_usage(TRY(session.writable())->configure(setting.name, arguments.get("VALUE"))));
  // Or the next worker would go back to the option that it was mounted with.
  if (session.daemon != nullptr)
    session.daemon->keeper.tell(KeeperMessage::Kind::kMemo, std::string(setting.name));
  return 0;
}

}  // namespace

Command config_command() {
  using enum Parameter::Kind;
  return {.name = "config",
          .summary = "List the settings, or show or change one",
          .example = "packfs config ./landing seal-age 10s",
          .parameters = {kTarget,
                         {kOptional, "NAME", "a setting"},
                         {kOptional, "VALUE", "its new value"},
                         kJson},
          .on_store = run_config,
          .access = [](const Arguments& given) {
            return given.has("VALUE") ? Access::kWrite : Access::kRead;
          }};
}

}  // namespace packfs

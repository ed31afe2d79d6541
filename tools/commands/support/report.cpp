#include "tools/commands/support/report.h"

namespace packfs {
std::vector<Json> damage_as_json(const std::vector<Damage>& damage) {
  std::vector<Json> list;
  for (const Damage& each : damage) {
    Json& json = list.emplace_back();
    if (!each.path.empty()) json.text("path", each.path);
    json.text("cause", each.cause);
  }
  return list;
}

std::string damage_as_text(std::string_view label, const std::vector<Damage>& damage) {
  std::string text;
  for (const Damage& each : damage) {
    text += fmt::format("{}: {}{}{}\n", label, printable(each.path), each.path.empty() ? "" : ": ",
                        each.cause);
  }
  return text;
}

}  // namespace packfs

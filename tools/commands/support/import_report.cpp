#include "tools/commands/support/import_report.h"

#include <algorithm>

namespace packfs {

Result<Existing> rule_from(const Arguments& arguments) {
  const std::vector<std::string_view> rules{"replace", "newer", "skip", "fail"};
  if (!arguments.has("--existing")) return Existing::kReplace;
  const std::string typed = lower_case(arguments.get("--existing"));
  const auto rule = std::ranges::find(rules, typed);
  if (rule == rules.end()) {
    return fail(kWrongUsage, "--existing takes replace, newer, skip or fail{}",
                suggestion(typed, rules));
  }
  return static_cast<Existing>(rule - rules.begin());
}

std::string describe_import(const ImportReport& done, Json& json) {
  json.number("created", done.created)
      .number("replaced", done.replaced)
      .number("updated", done.updated)
      .number("unchanged", done.unchanged)
      .number("skipped", done.skipped)
      .number("bytes", done.bytes);
  std::string text =
      fmt::format("imported {} files ({})", done.created + done.replaced, format_size(done.bytes));
  for (const auto& [count, what] : {std::pair(done.replaced, "of them replaced others"),
                                    {done.updated, "got new attributes"},
                                    {done.unchanged, "unchanged"},
                                    {done.skipped, "skipped, as their names exist"},
                                    {done.deleted, "deleted"},
                                    {done.deleted_directories, "directories deleted"}}) {
    if (count > 0) text += fmt::format("; {} {}", count, what);
  }
  return text;
}

}  // namespace packfs

#include "tools/commands/support/selecting.h"

#include "base/calendar.h"
#include "packer/interchange/accounts.h"
#include "tools/commands/support/file_lines.h"
#include "tools/commands/support/patterns.h"

namespace packfs {
namespace {

Result<uint32_t> type_named(std::string_view typed) {
  const std::string word = lower_case(trim(typed));
  for (const FileType& type : kFileTypes) {
    if (word == type.name || word == std::string(1, type.letter)) return type.bits;
  }
  return fail(kWrongUsage, "--type takes f, d, l, p, s, c or b, as find does, and not '{}'",
              printable(typed));
}

Status limit_size(std::string_view typed, Selection& selection) {
  typed = trim(typed);
  const bool above = typed.starts_with('+');
  const bool below = typed.starts_with('-');
  // find's letter for bytes.
  const size_t end = typed.size() - (typed.ends_with('c') ? 1 : 0);
  const uint64_t bytes =
      TRY(as_usage(parse_size(typed.substr(0, end).substr(above || below ? 1 : 0))));
  if (below && bytes == 0)
    return fail(kWrongUsage, "no file is smaller than 0; for empty ones, use --size 0");
  if (!below)
    selection.least_bytes = std::max(selection.least_bytes.value_or(0), bytes + (above ? 1 : 0));
  if (!above)
    selection.most_bytes =
        std::min(selection.most_bytes.value_or(UINT64_MAX), bytes - (below ? 1 : 0));
  return {};
}

// A time, or an age.
Result<std::optional<Time>> moment_from(const Arguments& arguments, std::string_view option) {
  if (!arguments.has(option)) return std::optional<Time>();
  const std::string typed = arguments.get(option);
  const Time now = system_time();
  if (const auto moment = TRY(as_usage(parse_time(typed, now)))) return moment;
  if (!parse_duration(typed)) {
    return fail(kWrongUsage, "{} takes a date like 2026-12-25 or an age like 30d, and not '{}'",
                option, printable(typed));
  }
  const auto age = static_cast<int64_t>(TRY(as_usage(parse_unambiguous_duration(typed))));
  return std::optional(Time{now.seconds - age, now.nanos});
}

Result<std::set<uint32_t>> accounts_from(const Arguments& arguments, std::string_view option) {
  std::set<uint32_t> numbers;
  for (const std::string& typed : arguments.all(option)) {
    const std::string name(trim(typed));
    const auto number = option == "--user" ? Accounts().user(name) : Accounts().group(name);
    if (!number) {
      return fail(kWrongUsage, "this machine knows no {} '{}'; give a number", option.substr(2),
                  printable(name));
    }
    numbers.insert(*number);
  }
  return numbers;
}

}  // namespace

std::vector<Parameter> with_selection(std::vector<Parameter> before,
                                      const std::vector<Parameter>& after) {
  using enum Parameter::Kind;
  before.insert(
      before.end(),
      {{kOption, "--name", "only what has such a name, like '*.jpg'", "GLOB"},
       {kOption, "--glob", "only what matches, or lies in a directory that does", "PATTERN"},
       {kOption, kInclude.name, "the same as --glob", "PATTERN"},
       kExclude,
       kExcludeFrom,
       {kOption, "--type", "f, d, l, p, s, c or b, or several with commas between", "TYPE"},
       {kOption, "--size", "files of over +SIZE, under -SIZE, or exactly SIZE, like +10M", "SIZE"},
       {kOption, "--newer", "modified after this date, or less than this long ago", "TIME"},
       {kOption, "--older", "modified before this date, or more than this long ago", "TIME"},
       {kOption, "--user", "owned by this user", "NAME"},
       {kOption, "--group", "of this group", "NAME"}});
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

Result<Selection> selection_from(const Arguments& arguments) {
  Selection selection{path_filter_from(arguments)};
  for (const std::string& pattern : arguments.all("--glob"))
    selection.filter.includes.emplace_back(pattern);
  for (const std::string& name : arguments.all("--name")) {
    if (name.find('/') != std::string::npos)
      return fail(kWrongUsage, "a name has no slash; for a path, use --glob '{}'", printable(name));
    selection.names.emplace_back("/" + name);
  }
  for (const std::string& list : arguments.all("--type")) {
    for (const std::string_view type : split(list.empty() ? " " : std::string_view(list), ','))
      selection.types.insert(TRY(type_named(type)));
  }
  for (const std::string& size : arguments.all("--size")) TRY(limit_size(size, selection));
  selection.modified_after = TRY(moment_from(arguments, "--newer"));
  selection.modified_before = TRY(moment_from(arguments, "--older"));
  selection.users = TRY(accounts_from(arguments, "--user"));
  selection.groups = TRY(accounts_from(arguments, "--group"));
  return selection;
}

}  // namespace packfs

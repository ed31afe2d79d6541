#include "tools/commands/support/patterns.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/text.h"

namespace packfs {
namespace {

// The patterns must fit into one request to a daemon.
constexpr size_t kMostListedBytes = 128 * kKiB;
constexpr size_t kMostListedPatterns = 10'000;

// It may be a pipe. Stops soon after `most_bytes`.
Result<std::string> read_list(const std::string& file, size_t most_bytes) {
  const Descriptor input(file == "-" ? dup(STDIN_FILENO)
                                     : open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!input) return fail_errno("read", file);
  std::string text(most_bytes + 1, '\0');
  size_t size = 0;
  while (const ssize_t got = read(input.get(), text.data() + size, text.size() - size)) {
    if (got < 0) return fail_errno("read", file);
    size += got;
  }
  text.resize(size);
  return text;
}

Result<std::vector<std::string>> patterns_in(const std::string& file, std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return fail(kWrongUsage, "{} is UTF-16 or no text; save it as UTF-8, one pattern on each line",
                printable(file));
  }
  std::vector<std::string> patterns;
  size_t number = 0;
  for (const std::string_view untrimmed : lines_of(text)) {
    ++number;
    const std::string_view line = trim(untrimmed);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (line.starts_with("+ ") || line.starts_with('!')) {
      return fail(kWrongUsage,
                  "{}, line {}: '{}' would undo an exclude, which packfs cannot do; for a name "
                  "that starts like this, put a backslash in front",
                  printable(file), number, printable(line));
    }
    patterns.emplace_back(line.starts_with("- ") ? trim(line.substr(2)) : line);
  }
  return patterns;
}

}  // namespace

Status read_pattern_files(Arguments& arguments) {
  size_t room = kMostListedBytes;
  size_t count = 0;
  for (const std::string& file : arguments.all(kExcludeFrom.name)) {
    if (file == "-" && arguments.get("SOURCE") == "-")
      return fail(kWrongUsage, "SOURCE and --exclude-from cannot both be standard input");
    const std::string text = TRY(read_list(file, room));
    const std::vector<std::string> patterns = TRY(patterns_in(file, text));
    count += patterns.size();
    if (text.size() > room || count > kMostListedPatterns) {
      return fail(kWrongUsage, "{} is too long: --exclude-from takes {} and {} patterns in all",
                  printable(file), format_exact_size(kMostListedBytes), kMostListedPatterns);
    }
    room -= text.size();
    for (const std::string& pattern : patterns) arguments.given.push_back({kExclude.name, pattern});
  }
  return {};
}

PathFilter path_filter_from(const Arguments& arguments, std::string below) {
  PathFilter filter{std::move(below)};
  for (const auto& [name, value] : arguments.given) {
    if (name == kInclude.name) filter.includes.emplace_back(value);
    if (name == kExclude.name) filter.excludes.emplace_back(value);
  }
  if (arguments.has(kExcludeTemporary.name)) filter.exclude_temporary();
  return filter;
}

UnmatchedPatterns::UnmatchedPatterns(const PathFilter& filter)
    : patterns_(filter.includes), matched_(filter.includes.size() + filter.excludes.size()) {
  patterns_.insert(patterns_.end(), filter.excludes.begin(), filter.excludes.end());
}

void UnmatchedPatterns::see(std::string_view path, bool is_directory) {
  for (size_t index = 0; index < patterns_.size(); ++index) {
    if (!matched_[index] && patterns_[index].matches(path, is_directory)) matched_[index] = true;
  }
}

void UnmatchedPatterns::warn(Console& console) const {
  constexpr size_t kMostNamed = 10;
  size_t count = 0;
  for (size_t index = 0; index < patterns_.size(); ++index) {
    if (matched_[index] || ++count > kMostNamed) continue;
    console.complain(fmt::format("warning: the pattern '{}' matched nothing in SOURCE",
                                 printable(patterns_[index].text())));
  }
  if (count > kMostNamed)
    console.complain(fmt::format("warning: {} more patterns matched nothing", count - kMostNamed));
}

}  // namespace packfs

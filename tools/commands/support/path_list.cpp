#include "tools/commands/support/path_list.h"

#include <fcntl.h>
#include <unistd.h>

#include "fusefs/mounts/mountpoint.h"
#include "packer/interchange/stream.h"

namespace packfs {
namespace {

constexpr uint64_t kMostListBytes = 64 * kMiB;

Result<std::string> read_path_list(Console& console, const std::string& name) {
  Meter uncounted({}, 0);
  FileStream input(console.input(), std::nullopt, uncounted);
  input.interrupted = [&] { return console.interrupted(); };
  auto text = input.take_up_to(kMostListBytes + 1);
  if (!text)
    return fail(text.error().code, "cannot read {}: {}", printable(name), text.error().message);
  if (text->size() > kMostListBytes) {
    return fail(kWrongUsage, "{} is too long: a list of paths may have {}", printable(name),
                format_exact_size(kMostListBytes));
  }
  if (is_utf16(*text)) return fail(kWrongUsage, "{} is UTF-16; save it as UTF-8", printable(name));
  return text;
}

}  // namespace

Result<int> with_paths_as_input(const Arguments& arguments, Console& console, const Runner& run) {
  if (arguments.all(kPathsFrom.name).size() > 1)
    return fail(kWrongUsage, "--paths-from takes one file");
  if (const std::string name = arguments.get(kPathsFrom.name);
      arguments.has(kPathsFrom.name) && name != "-") {
    const Descriptor file(open(name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file || dup2(file.get(), console.input()) < 0) return fail_errno("read", name);
  }
  return run(arguments, console);
}

Result<PathSet> listed_paths(const Session& session) {
  const Arguments& arguments = session.arguments;
  const std::vector<std::string> given = arguments.all("PATH");
  const std::string text =
      arguments.has(kPathsFrom.name)
          ? TRY(read_path_list(session.console, arguments.get(kPathsFrom.name)))
          : "";
  std::vector<std::string_view> typed =
      text.find('\0') != std::string::npos ? split(text, '\0') : lines_of(text);
  std::erase_if(typed, [](std::string_view line) { return trim(line).empty(); });
  typed.insert(typed.end(), given.begin(), given.end());
  // A daemon knows its own.
  const auto mount = session.daemon != nullptr
                         ? std::nullopt
                         : find_mount(canonical_path(arguments.get(kTarget.name)).value_or(""));
  PathSet paths;
  for (const std::string_view each : typed) {
    const bool in_mount = mount && is_within(each, mount->mountpoint);
    std::string path = TRY(session.in_tree(each.substr(in_mount ? mount->mountpoint.size() : 0)));
    if (path.empty())
      return fail(kWrongUsage, "'{}' is the whole tree; name what is in it", printable(each));
    if (path.size() > kMaxPathBytes)
      return fail(kWrongUsage, "a path is over {} bytes", kMaxPathBytes);
    paths.insert(std::move(path));
  }
  return paths;
}

}  // namespace packfs

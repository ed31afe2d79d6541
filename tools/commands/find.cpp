#include "tools/commands/commands.h"
#include "tools/commands/support/file_lines.h"
#include "tools/commands/support/selecting.h"

namespace packfs {
namespace {

Result<int> run_find(const Arguments& arguments, Console& console) {
  const bool null = arguments.has("-0") || arguments.has("--null");
  const bool json = arguments.has(kJson.name);
  const bool details = arguments.has("-l");
  if (null + json + details > 1) return fail(kWrongUsage, "give only one of -0, -l and --json");
  Selection selection = TRY(selection_from(arguments));
  const Browsed browsed = TRY(browse(arguments));
  selection.filter.below = browsed.path;

  BufferedOutput output(console);
  int status = 0;
  uint64_t seen = 0;
  const auto show = [&](const std::string& path, const Listed& item, bool taken) -> Result<bool> {
    if (item.inode.ino == kUnreadableIno) {
      console.complain(fail_for_damaged_leaf(path).value().message);
      status = 1;
    } else if (!taken || path.empty()) {
      if (++seen % 1024 == 0) TRY(output.flush());
    } else if (null) {
      TRY(output.add({path.c_str(), path.size() + 1}));
    } else {
      TRY(output.add(json      ? json_line(path, item.inode)
                     : details ? long_line(path, item.inode)
                               : printable(path) + '\n'));
    }
    return true;
  };
  const Status walked = selection.walk(browsed.tree, show);
  TRY(output.flush());
  TRY(walked);
  return status;
}

}  // namespace

Command find_command() {
  using enum Parameter::Kind;
  return {.name = "find",
          .summary = "Search by name, type, size, time and owner, without reading any file",
          .example = "packfs find ./store photos --name '*.jpg' --size +10M --older 2020-01-01",
          .parameters = with_selection(
              {kTarget, {kOptional, "PATH", "where to search; by default everywhere"}},
              {kAsOf,
               {kFlag, "-0", "paths as they are, each ended by NUL"},
               {kFlag, "--null", "the same as -0"},
               {kFlag, "-l", "with mode, links, owner, group, size and time"},
               {kFlag, "--json", "JSON Lines"}}),
          .alone = run_find};
}

}  // namespace packfs

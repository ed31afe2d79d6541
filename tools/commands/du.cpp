#include <cmath>

#include "packer/reading/space_by_directory.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/browsing.h"

namespace packfs {
namespace {

uint64_t whole(double bytes) { return static_cast<uint64_t>(std::llround(bytes)); }

Result<SpaceVisitor> as_rows(const Arguments& arguments, BufferedOutput& output) {
  const auto most_depth =
      arguments.has("--depth") ? parse_number(trim(arguments.get("--depth"))) : 1;
  if (!most_depth)
    return fail(kWrongUsage, "--depth takes a number, not '{}'",
                printable(arguments.get("--depth")));
  const bool json = arguments.has(kJson.name);
  constexpr std::string_view kRow = "{:>11} {:>11} {:>11} {:>11}  {}\n";
  if (!json) TRY(output.add(fmt::format(kRow, "files", "apparent", "stored", "history", "path")));
  return SpaceVisitor{
      .leave = [=, &output](const std::string& path, size_t depth, const Space& space) {
        if (depth > *most_depth) return Status();
        const std::string shown = path.empty() ? "." : path;
        if (!json) {
          return output.add(fmt::format(kRow, space.files, format_size(space.apparent_bytes),
                                        format_size(whole(space.stored_bytes)),
                                        format_size(whole(space.history_bytes)), printable(shown)));
        }
        return output.add(Json()
                              .text("path", shown)
                              .number("files", space.files)
                              .number("apparent_bytes", space.apparent_bytes)
                              .number("stored_bytes", whole(space.stored_bytes))
                              .number("history_bytes", whole(space.history_bytes))
                              .line());
      }};
}

// ncdu takes any other byte as it is, UTF-8 or not.
std::string quoted_for_ncdu(std::string_view name) {
  std::string text = "\"";
  for (const char byte : name) {
    const bool plain =
        static_cast<uint8_t>(byte) >= ' ' && byte != '\x7f' && byte != '"' && byte != '\\';
    text += plain ? std::string(1, byte) : fmt::format("\\u{:04x}", static_cast<int>(byte));
  }
  return text + '"';
}

// A directory is a list that starts with its own record.
SpaceVisitor as_ncdu_export(const std::string& top, BufferedOutput& output) {
  const auto enter = [&, started = false](const std::string& path, const Inode& inode,
                                          const Space& own) mutable -> Status {
    const bool is_top = !std::exchange(started, true);
    if (is_top && !inode.is_directory())
      return fail(ENOTDIR, "ncdu shows only a directory, and '{}' is none", printable(path));
    if (is_top) {
      TRY(output.add(fmt::format(R"([1,1,{{"progname":"packfs","progver":"{}","timestamp":{}}})",
                                 PACKFS_VERSION, system_time().seconds)));
    }
    return output.add(fmt::format(
        R"(,{}{{"name":{},"asize":{},"dsize":{},"uid":{},"gid":{},"mode":{},"mtime":{}{}}})",
        inode.is_directory() ? "\n[" : "\n",
        quoted_for_ncdu(is_top ? "/" + top : std::string(base_name(path))), own.apparent_bytes,
        whole(own.stored_bytes), inode.uid, inode.gid, inode.mode,
        std::max<int64_t>(inode.mtime.seconds, 0),
        inode.is_file() || inode.is_directory() ? "" : R"(,"notreg":true)"));
  };
  return {enter, [&](auto&, size_t depth, auto&) { return output.add(depth > 0 ? "]" : "]]\n"); }};
}

Result<int> run_du(const Arguments& arguments, Console& console) {
  const bool for_ncdu = arguments.has("--ncdu");
  if (for_ncdu && (arguments.has(kJson.name) || arguments.has("--depth")))
    return fail(kWrongUsage, "--ncdu gives every file, so it goes with neither --depth nor --json");
  if (for_ncdu && isatty(STDOUT_FILENO) != 0)
    return fail(kWrongUsage, "--ncdu is not for a terminal; send it to a file, or to 'ncdu -f -'");
  const Browsed browsed = TRY(browse(arguments));
  BufferedOutput output(console);
  const SpaceVisitor visitor =
      for_ncdu ? as_ncdu_export(browsed.path, output) : TRY(as_rows(arguments, output));
  TRY(measure_space(browsed.tree, browsed.path, visitor, progress_on(console)));
  TRY(output.flush());
  return 0;
}

}  // namespace

Command du_command() {
  using enum Parameter::Kind;
  return {
      .name = "du",
      .summary = "Show the files and space of each directory, and what only history holds",
      .example = "packfs du ./store projects --depth 2",
      .parameters = {kTarget,
                     {kOptional, "PATH", "what to measure; by default all"},
                     {kOption, "--depth", "show the directories down to N levels below (1)", "N"},
                     {kFlag, "--ncdu", "print every file, for 'ncdu -f -'"},
                     {kFlag, "--json", "JSON Lines"}},
      .alone = run_du};
}

}  // namespace packfs

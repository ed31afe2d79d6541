
#include "base/text.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/browsing.h"
#include "tools/commands/support/file_lines.h"
#include "tools/commands/support/report.h"

namespace packfs {
namespace {

class SortedListing {
 public:
  SortedListing(const FixedTree& source, const Arguments& arguments, Console& console)
      : source_(source),
        output_(console),
        long_(arguments.has("-l")),
        recursive_(arguments.has("-R")),
        json_(arguments.has(kJson.name)),
        null_(arguments.has("--null")) {}

  Status list(const std::string& path) {
    auto found = TRY(source_.find(path, false));
    // As ls does, it lists the directory that a link leads to, unless asked for details.
    if (const auto followed = source_.find(path, true);
        followed && followed->inode.is_directory() && !long_ && !json_) {
      found = *followed;
    }
    Status listed = found.inode.is_directory() ? list_below(found.inode.ino, path)
                                               : show(path, path, found.inode);
    TRY(output_.flush());
    return listed;
  }

 private:
  struct Level {
    Ino ino;
    size_t path_bytes;
    std::vector<Entry> entries;
    size_t next = 0;
  };

  Status list_below(Ino top, std::string path) {
    std::vector<Level> levels{{top, path.size(), TRY(source_.list_by_name(top))}};
    while (!levels.empty()) {
      Level& level = levels.back();
      if (level.next == level.entries.size()) {
        levels.pop_back();
        continue;
      }
      const Entry& entry = level.entries[level.next++];
      path = join_path(std::string_view(path).substr(0, level.path_bytes), entry.name);
      Inode inode;
      if (long_ || json_ || recursive_) inode = TRY(source_.tree().child(level.ino, entry));
      TRY(show(path, recursive_ ? path : entry.name, inode));
      if (recursive_ && inode.is_directory()) {
        levels.push_back({inode.ino, path.size(), TRY(source_.list_by_name(inode.ino))});
      }
    }
    return {};
  }

  Status show(const std::string& path, const std::string& name, const Inode& inode) {
    if (json_) return output_.add(json_line(path, inode));
    if (long_) return output_.add(long_line(name, inode));
    return output_.add(null_ ? name + '\0' : printable(name) + '\n');
  }

  const FixedTree& source_;
  BufferedOutput output_;
  const bool long_, recursive_, json_, null_;
};

Result<int> run_ls(const Arguments& arguments, Console& console) {
  if (arguments.has("--null") && (arguments.has("-l") || arguments.has(kJson.name))) {
    return fail(kWrongUsage, "--null gives only names, so it goes with neither -l nor --json");
  }
  const Browsed browsed = TRY(browse(arguments));
  TRY(SortedListing(browsed.tree, arguments, console).list(browsed.path));
  return 0;
}

}  // namespace

Command ls_command() {
  using enum Parameter::Kind;
  return {.name = "ls",
          .summary = "List a directory of the store, without mounting it",
          .example = "packfs ls ./store reports -l",
          .parameters = {kTarget,
                         {kOptional, "PATH", "what to list; by default the top"},
                         {kFlag, "-l", "with mode, links, owner, group, size and time"},
                         {kFlag, "-R", "all that lies below, as paths from the top"},
                         kAsOf,
                         {kFlag, "--json", "JSON Lines"},
                         {kFlag, "--null", "names as they are, each ended by NUL"}},
          .alone = run_ls};
}

}  // namespace packfs

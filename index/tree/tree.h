#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "index/table/table.h"
#include "index/tree/records.h"

namespace packfs {

// Reads the tree in a table, whether live, committed or past. Does not own the table.
// Paths are relative to the root, which is "".
class Tree {
 public:
  explicit Tree(const Table& table) : table_(table) {}

  Result<Totals> totals() const;
  Result<std::optional<Inode>> find_inode(Ino ino) const;
  // Fails with ENOENT.
  Result<Inode> inode(Ino ino) const;
  Result<std::vector<Ino>> orphans() const;

  Result<std::optional<Entry>> find_entry(Ino directory, std::string_view name) const;
  Result<std::optional<Entry>> find_entry(Link link) const;
  // Up to `limit` entries with cookies above `after`, oldest first.
  Result<std::vector<Entry>> list(Ino directory, Cookie after, size_t limit) const;
  // Their inodes, faster than one by one.
  Result<std::vector<Inode>> inodes(std::span<const Entry> entries) const;
  // Follows no symbolic link. Fails with ENOENT and a message that names the path.
  Result<Inode> resolve(std::string_view path) const;
  Result<std::vector<Link>> links(const Inode& inode) const;

  // Those that overlap [from, until), unclipped and in order. Gaps are holes.
  Result<std::vector<Extent>> extents(const Inode& inode, uint64_t from = 0,
                                      uint64_t until = kMaxFileBytes) const;

  // The first hole at or after `from`, as an extent with no content. An empty one at the end of
  // the file if there is none.
  Result<Extent> next_hole(const Inode& inode, uint64_t from) const;

  Result<std::optional<std::string>> xattr(const Inode& inode, std::string_view name) const;
  Result<std::vector<std::string>> xattr_names(const Inode& inode) const;

  // Visits everything below `directory`, which is at `path`: a directory before what it holds,
  // in listing order. The visitor returns whether to enter a directory.
  using Visitor = std::function<Result<bool>(const std::string& path, Link link, const Inode&)>;
  Status walk(Ino directory, const std::string& path, const Visitor& visit) const;

 private:
  const Table& table_;
};

// Finds paths by the links back to the root, remembering some directories. The tree must not
// change meanwhile.
class PathFinder {
 public:
  explicit PathFinder(const Table& table) : tree_(table) {}

  Result<std::string> directory(Ino ino);
  Result<std::string> path(Link link);

 private:
  Tree tree_;
  std::unordered_map<Ino, std::string> directories_;
};

// Looks up paths that mostly come directory by directory. It follows no symbolic link, and may go
// on believing in a directory that has moved, or in the absence of one.
class Lookup {
 public:
  Result<std::optional<Inode>> find(const Tree& tree, std::string_view path);

 private:
  std::string directory_;
  Ino ino_ = kRootIno;
};

std::string join_path(std::string_view directory, std::string_view name);
// "" for a path in the root.
std::string_view directory_of(std::string_view path);
inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}
// Whether `path` is `directory` or lies below it.
bool is_within(std::string_view path, std::string_view directory);

}  // namespace packfs

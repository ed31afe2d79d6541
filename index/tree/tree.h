#pragma once

#include <optional>
#include <span>

#include "index/table/table.h"
#include "index/tree/path.h"
#include "index/tree/records.h"

namespace packfs {

// Reads the tree in a table, whether live, committed or past. Does not own the table.
// It follows no entry that could lead out of the tree or round in a circle: that is damage.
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
  // The inode of an entry.
  Result<Inode> child(Ino directory, const Entry& entry) const;
  Result<std::optional<Inode>> find_child(Ino directory, std::string_view name) const;
  Result<std::vector<Inode>> children(Ino directory, std::span<const Entry> entries) const;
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

}  // namespace packfs

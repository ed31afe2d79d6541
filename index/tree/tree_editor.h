#pragma once

#include "index/table/overlay.h"
#include "index/tree/tree.h"

namespace packfs {

// Writes the tree's records into an overlay and keeps those that mirror each other in step.
// It enforces no rule of the filesystem (see change.h). The inodes passed in are updated in
// memory only, until the caller saves them. After a failure, discard the overlay.
class TreeEditor : public Tree {
 public:
  explicit TreeEditor(Overlay& overlay) : Tree(overlay), overlay_(overlay) {}

  void save(const Inode& inode);
  void save(const Totals& totals);

  void add_entry(Inode& parent, const Entry& entry, Inode& child);
  Status remove_entry(Inode& parent, const Entry& entry, Inode& child);

  // Makes [from, until) a hole.
  Status clear_range(Inode& inode, uint64_t from, uint64_t until);
  // Puts `extent` in place of whatever it overlaps. Does not change the size.
  Status place(Inode& inode, const Extent& extent);

  // No value removes it.
  Status set_xattr(Inode& inode, std::string_view name, std::optional<std::string_view> value);

  void mark_orphan(Ino ino);
  void unmark_orphan(Ino ino);
  // Removes an orphan and all its records.
  Status erase(Inode& inode);

 private:
  void put(std::string key, std::string_view body);
  void add_extent(Inode& inode, const Extent& extent);

  Overlay& overlay_;
};

}  // namespace packfs

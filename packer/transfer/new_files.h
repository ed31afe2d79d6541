#pragma once

#include <unordered_set>

#include "index/tree/tree_editor.h"
#include "packer/engine/commit/packer.h"
#include "packer/format/leaf_format.h"
#include "packer/interchange/item.h"

namespace packfs {

// Whether a leaf can hold an item that has this one content.
inline bool is_plain(const Item& item, const PackedContent& packed) {
  return S_ISREG(item.mode) && item.xattrs.empty() && item.size == packed.content.size;
}
// Such an item, still without its numbers and the time of its commit.
LeafFile leaf_file_of(const Item& item, const PackedContent& packed);

// The quick way into the tree for plain files: they get their numbers here, and go to the commit
// whole, with no rows. The tree does not show them meanwhile. Not thread-safe.
class NewFiles {
 public:
  NewFiles(Overlay& overlay, Time time) : tree_(overlay), time_(time) {}

  // Returns the new inode's number, or nothing if the name is taken.
  Result<std::optional<Ino>> add(Ino directory, const Item& item, const PackedContent& packed);
  // Whether one of them may have this name.
  bool has(Ino directory, std::string_view name) const {
    return names_.contains(checksum(name, directory));
  }
  // Counts them in their directory and in the totals. Call it before any other use of the tree.
  void settle();

  std::vector<std::pair<Ino, LeafFile>>& files() { return files_; }

 private:
  TreeEditor tree_;
  const Time time_;
  std::optional<Inode> directory_;  // until it is settled
  bool was_empty_ = false;
  Totals totals_;
  std::unordered_set<uint64_t> names_;
  std::vector<std::pair<Ino, LeafFile>> files_;  // each with its directory
};

}  // namespace packfs

#pragma once

#include "packer/engine/volume.h"

namespace packfs {

// One state of a volume, to be read for as long as it takes. It keeps no lock.
class FixedTree {
 public:
  // The view is of a past state, or of a volume that is read-only.
  FixedTree(Volume& volume, const View& view)
      : volume_(&volume), table_(view.shared_table()), sources_(view.sources()) {}

  Tree tree() const { return Tree(*table_); }

  struct Found {
    std::string path;  // free of symbolic links
    Inode inode;
  };
  // Follows the symbolic links that stay within the tree, the last name's only if `follow_last`.
  Result<Found> find(const std::string& path, bool follow_last) const;

  // Up to `limit` entries with names above `after`, in byte order.
  Result<std::vector<Entry>> list_by_name(Ino directory, std::string_view after,
                                          size_t limit) const;

  Result<std::string> read(const Inode& file, uint64_t offset, uint64_t count) const {
    return volume_->read(View(table_, sources_), file.ino, offset, count);
  }
  // Passes bytes [from, until) of a file on in pieces, with zeros for holes.
  Status copy(const Inode& file, uint64_t from, uint64_t until,
              const std::function<Status(std::string_view)>& consume) const;

 private:
  Volume* volume_;
  std::shared_ptr<const Table> table_;
  Sources sources_;
};

}  // namespace packfs

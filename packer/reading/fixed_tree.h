#pragma once

#include "packer/engine/volume.h"
#include "packer/reading/lister.h"

namespace packfs {

// One view of a volume, read by path.
class FixedTree {
 public:
  FixedTree(Volume& volume, View view) : volume_(&volume), view_(std::move(view)), lister_(view_) {}

  Volume& volume() const { return *volume_; }
  const View& view() const { return view_; }
  const Lister& lister() const { return lister_; }

  Tree tree() const { return view_.tree(); }

  struct Found {
    std::string path;  // free of symbolic links
    Inode inode;
  };
  // Follows the symbolic links that stay within the tree, the last name's only if `follow_last`.
  Result<Found> find(const std::string& path, bool follow_last) const;

  // In byte order.
  Result<std::vector<Entry>> list_by_name(Ino directory) const;

  Result<std::string> read(const Inode& file, uint64_t offset, uint64_t count) const {
    return volume_->reader().read(view_, file.ino, offset, count);
  }
  // Passes bytes [from, until) of a file on in pieces, with zeros for holes.
  Status copy(const Inode& file, uint64_t from, uint64_t until,
              const std::function<Status(std::string_view)>& consume) const;

 private:
  Volume* volume_;
  View view_;
  Lister lister_;
};

}  // namespace packfs

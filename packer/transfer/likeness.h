#pragma once

// How an item from outside compares with what the tree has.

#include "index/tree.h"
#include "packer/foreign/item.h"

namespace packfs {

// Moves an item below `into` and gives it the form that the tree would. Fails if it has a problem
// or the tree cannot hold it.
Status admit(Item& item, const std::string& into);

// In all that can be told without reading: type, size, mtime, target and device.
bool seems_same_file(const Item& item, const Inode& inode);

// The first of mode, owner and xattrs that differs; "" if none does.
Result<std::string_view> differing_attribute(const Tree& tree, const Item& item,
                                             const Inode& inode);

// Looks up paths that mostly come directory by directory. It follows no symbolic link, and may go
// on believing in a directory that has moved, or in the absence of one.
class Lookup {
 public:
  Result<std::optional<Inode>> find(const Tree& tree, std::string_view path);

 private:
  std::string directory_;
  Ino ino_ = kRootIno;
};

}  // namespace packfs

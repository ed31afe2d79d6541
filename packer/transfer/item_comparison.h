#pragma once

// How an item from outside compares with what the tree has.

#include "index/tree/tree.h"
#include "packer/interchange/item.h"

namespace packfs {

// Moves an item below `into` and gives it the form that the tree would. Fails if it has a problem
// or the tree cannot hold it.
Status admit(Item& item, const std::string& into);

// What an inode made from the item is to look like.
Inode model_of(const Item& item);

// In all that can be told without reading: type, size, mtime, target and device.
bool seems_same_file(const Item& item, const Inode& inode);

// The first of mode, owner and xattrs that differs; "" if none does.
Result<std::string_view> differing_attribute(const Tree& tree, const Item& item,
                                             const Inode& inode);

}  // namespace packfs

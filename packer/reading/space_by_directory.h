#pragma once

#include "base/progress.h"
#include "packer/reading/fixed_tree.h"

namespace packfs {

// Where the space of a tree goes. It reads no container.

// Stored and history bytes are shares of the containers, estimated from sizes before compression.
// Files with the same bytes share those evenly, and a file with several names counts once.
struct Space {
  uint64_t files = 0;  // all but directories
  uint64_t apparent_bytes = 0;
  double stored_bytes = 0;
  double history_bytes = 0;  // that only deleted files and old versions need

  void add(const Space& other);
};

struct SpaceVisitor {
  // Each item, a directory before what it holds. The top comes first.
  std::function<Status(const std::string& path, const Inode& inode, const Space& own)> enter;
  // Each directory after what it holds, and the top whatever it is. The top's depth is 0.
  std::function<Status(const std::string& path, size_t depth, const Space& total)> leave;
};

// The tree must be the present one. What history keeps of a deleted directory counts in the nearest
// that is left above it.
Status measure_space(const FixedTree& tree, const std::string& top, const SpaceVisitor& visitor,
                     const Progress& progress);

}  // namespace packfs

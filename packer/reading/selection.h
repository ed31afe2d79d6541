#pragma once

#include <optional>
#include <set>

#include "index/tree/path.h"
#include "packer/history/path_filter.h"
#include "packer/reading/fixed_tree.h"

namespace packfs {

// Which items of a tree find, export and a scan take. An item must meet every condition that is
// set, and one of the values of each.
struct Selection {
  PathFilter filter;
  std::optional<PathSet> paths;                     // each with all that lies below it
  std::vector<PathPattern> names;                   // for the last name alone, and anchored
  std::set<uint32_t> types;                         // as S_IFMT has them
  std::optional<uint64_t> least_bytes, most_bytes;  // these take only regular files
  std::optional<Time> modified_after, modified_before;
  std::set<uint32_t> users, groups;

  // Whether it asks for anything but a place and what to exclude.
  bool is_choosy() const;
  bool takes(std::string_view path, const Inode& inode) const;

  // Visits `filter.below` and then, in the order of Tree::walk, all that it takes and each
  // directory in which it may take something. It follows links only to get to the first, whose
  // `Listed` has no name if it is the root.
  using Visitor = std::function<Result<bool>(const std::string& path, const Listed&, bool taken)>;
  Status walk(const FixedTree& tree, const Visitor& visit) const;

 private:
  bool may_take_in(const std::string& directory) const;
};

}  // namespace packfs

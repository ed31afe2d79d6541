#pragma once

#include <functional>
#include <unordered_set>

#include "packer/engine/view.h"
#include "packer/format/leaf_format.h"
#include "packer/reading/leaf_look_ahead.h"

namespace packfs {

// An entry of a directory. It lasts while it is visited.
struct Listed {
  std::string_view name;
  Link link;
  const Inode& inode;
  const LeafFile* in_leaf = nullptr;  // if it was taken straight from one
};

// For the entry at `path` that stands for the files of a damaged leaf.
Failure fail_for_damaged_leaf(std::string_view path);

// Lists what Tree would, many times as fast, since it takes files straight from their leaves and
// makes no rows of them. Thread-safe.
class Lister {
 public:
  explicit Lister(View view);

  // The entries with cookies above `after`, oldest first, until `visit` returns false.
  // `look_ahead` is told of each leaf on the way.
  Status list(Ino directory, Cookie after, const std::function<Result<bool>(const Listed&)>& visit,
              LeafLookAhead* look_ahead = nullptr) const;

  // As Tree::walk.
  using Visitor = std::function<Result<bool>(const std::string& path, const Listed&)>;
  Status walk(Ino directory, const std::string& path, const Visitor& visit) const;

  // The content that is all of a file's bytes, if it has such a one and its record can be read.
  std::optional<Content> whole_content(const Listed& file) const;

 private:
  using Pass = std::function<bool(const Listed&)>;

  Status list_by_leaves(Ino directory, Cookie after, const Pass& pass,
                        LeafLookAhead* look_ahead) const;
  Status list_by_tree(Ino directory, Cookie after, const Pass& pass) const;
  Result<bool> pass_entry(Ino directory, const Entry& entry, const Pass& pass) const;
  bool is_unsealed(Ino ino) const { return !unsealed_.empty() && unsealed_.contains(ino); }

  View view_;
  State::Pointer state_;
  CommitNumber commit_;
  std::unordered_set<Ino> unsealed_;  // that the log has changed
};

}  // namespace packfs

#pragma once

#include <functional>
#include <map>
#include <memory>

#include "index/tree/change.h"
#include "index/tree/path_finder.h"

namespace packfs {

using Xattrs = std::map<std::string, std::string>;

// Builds a tree by path, by the tree's own rules, for import, restore and salvage. Nothing else may
// remove or move a directory meanwhile. Where it takes an inode as a `model`, it reads only what
// stat and readlink would show.
class TreeBuilder {
 public:
  using Look = std::function<std::shared_ptr<const Table>()>;
  using Apply = std::function<Result<Inode>(Change)>;

  // `look` gives the tree as `apply` has left it.
  TreeBuilder(Look look, Apply apply) : look_(std::move(look)), apply_(std::move(apply)) {}
  TreeBuilder(Overlay& overlay, Time time);

  Result<std::optional<Inode>> find(std::string_view path);
  Result<Lookup::Reached> follow(std::string_view path) {
    return lookup_.follow(Tree(*look_()), path);
  }
  // Nothing unless `path` is a directory.
  Result<std::optional<Ino>> find_directory(std::string_view path);

  // Asked for each directory that a path lacks. It makes it and returns it, or gives nothing.
  using MakeMissing = std::function<Result<std::optional<Inode>>(
      Ino parent, const std::string& name, const std::optional<Inode>& in_the_way)>;
  // Nothing if `make` has given up.
  Result<std::optional<Ino>> make_directories(std::string_view path, const MakeMissing& make);

  // It inherits nothing from its parent.
  Result<Inode> create(Ino parent, const std::string& name, const Inode& model);
  Status remove(Ino parent, const std::string& name, const Inode& present);
  // Gives `present` the model's mode, owner, times and size, and exactly these xattrs.
  Result<Inode> set_attributes(const Inode& present, const Inode& model, const Xattrs& xattrs = {});
  Result<Inode> apply(Change change);

 private:
  Look look_;
  Apply apply_;
  Lookup lookup_;
};

Result<Xattrs> xattrs_of(const Tree& tree, const Inode& inode);

}  // namespace packfs

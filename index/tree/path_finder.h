#pragma once

#include <unordered_map>

#include "index/tree/tree.h"

namespace packfs {

// Finds paths by the links back to the root, remembering some directories. The tree must not
// change meanwhile. A path over kMaxPathBytes fails with ENAMETOOLONG.
class PathFinder {
 public:
  explicit PathFinder(const Table& table) : tree_(table) {}

  Result<std::string> directory(Ino ino);
  Result<std::string> path(Link link);

 private:
  void remember(Ino ino, std::optional<std::string> path);

  Tree tree_;
  std::unordered_map<Ino, std::optional<std::string>> directories_;  // none if it is too long
  size_t remembered_bytes_ = 0;
};

// Looks up paths that mostly come directory by directory, each from where it parts from the last.
// It follows no symbolic link, and may go on believing in a directory that has moved, or in the
// absence of one.
class Lookup {
 public:
  Result<std::optional<Inode>> find(const Tree& tree, std::string_view path);

  // How far a path leads through directories.
  struct Reached {
    size_t bytes = 0;
    Ino directory = kRootIno;
  };
  Result<Reached> follow(const Tree& tree, std::string_view path);
  // For when a directory has been removed, and when one has been made.
  void forget(Ino directory);
  void forget_absence() { followed_ = false; }

 private:
  std::string path_;
  bool followed_ = false;  // as far as it leads
  std::vector<Reached> steps_{Reached{}};
};

}  // namespace packfs

#pragma once

#include <map>
#include <set>

#include "index/tree/change.h"
#include "packer/engine/volume.h"

namespace packfs::model {

struct Node {
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t links = 0;
  uint64_t device = 0;
  Time atime, mtime, ctime;
  std::string bytes;  // of a file, or the target of a symbolic link
  std::map<std::string, std::string> xattrs;
  std::map<std::string, Ino> entries;

  bool operator==(const Node&) const = default;
};

// What a tree should be, kept in the plainest way. It shares no rule with the engine.
struct Reference {
  std::map<Ino, Node> nodes;  // orphans included

  bool operator==(const Reference&) const = default;

  // Every errno that POSIX allows for this change; none if it must succeed.
  std::set<int> refusals(const Change& change) const;
  // A Create names its inode. A Write with no `data` punches a hole. It leaves orphans.
  void apply(const Change& change, std::string_view data, Time time);

  // 0 if there is no such entry.
  Ino find(Ino directory, const std::string& name) const;
  // Of the directories that have a name, by path.
  std::map<std::string, Ino> directories() const;
  Reference without_orphans(const std::set<Ino>& but = {}) const;
};

// The named nodes by path, without what a copy of them would not keep.
using Paths = std::map<std::string, Node>;
Paths paths_of(const Reference& tree);

// All that `view` shows, read as a user would.
Reference observe(Volume& volume, const std::function<View()>& view);

// Says where two trees first differ; "" if they do not.
std::string difference(const Reference& expected, const Reference& found);

}  // namespace packfs::model

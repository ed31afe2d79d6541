#pragma once

#include <map>

#include "packer/engine/volume.h"

namespace packfs {

// The kernel's number for an inode, which stat shows too. In the mounted tree it is the inode's
// own; in a snapshot, the snapshot's id stands above it, so no two versions of a file share one.
using Node = uint64_t;

inline constexpr Node kReservedNode = 2;   // .packfs
inline constexpr Node kSnapshotsNode = 3;  // .packfs/snapshots

bool is_snapshot_root(Node node);

// A node, in a view of the tree that it lies in.
struct NodeView {
  View view;
  Ino ino = 0;
  Node base = 0;

  Tree tree() const { return view.tree(); }
  Result<Inode> inode() const { return tree().inode(ino); }
  // The inode with its node for a number, as the kernel must see it.
  Result<Inode> shown(Ino in_tree) const;
  Result<Node> parent() const;
};

// Maps nodes to the mounted tree, to snapshots, and to the directories that hold those.
// Thread-safe.
class Nodes {
 public:
  // With `as_of`, the mounted tree is that commit's.
  Nodes(Volume& volume, std::optional<CommitNumber> as_of) : volume_(volume), as_of_(as_of) {}

  // Fails with ESTALE in a snapshot that has been deleted.
  Result<NodeView> view(Node node);
  // The inode of a node that is to be changed. Fails with EROFS outside the live tree.
  static Result<Ino> writable(Node node);

 private:
  struct Reserved {
    CommitNumber commit = 0;
    std::shared_ptr<const Table> tree;
    std::map<uint64_t, CommitNumber> snapshot_commits;  // by id
  };

  Result<std::shared_ptr<const Reserved>> reserved();

  Volume& volume_;
  const std::optional<CommitNumber> as_of_;
  std::mutex mutex_;
  std::shared_ptr<const Reserved> reserved_;
};

}  // namespace packfs

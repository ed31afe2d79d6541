#include "fusefs/nodes.h"

#include "index/tree/past_table.h"
#include "index/tree/tree_editor.h"
#include "packer/history/snapshots.h"

namespace packfs {
namespace {

constexpr Node kInoMask = (Node{1} << kSnapshotIdShift) - 1;

bool is_reserved(Node node) { return node == kReservedNode || node == kSnapshotsNode; }

}  // namespace

bool is_snapshot_root(Node node) { return node > kInoMask && (node & kInoMask) == kRootIno; }

Result<Inode> NodeView::shown(Ino in_tree) const {
  Inode found = TRY(tree().inode(in_tree));
  found.ino |= base;
  return found;
}

Result<Node> NodeView::parent() const {
  const Ino above = TRY(inode()).link.parent;
  if (above != 0) return base | above;
  return base != 0 ? kSnapshotsNode : ino;
}

Result<Ino> Nodes::writable(Node node) {
  if (is_reserved(node) || node > kInoMask) return fail(EROFS);
  return node;
}

Result<NodeView> Nodes::view(Node node) {
  if (is_reserved(node)) return NodeView{View(TRY(reserved())->tree, {}), node};
  if (node <= kInoMask)
    return NodeView{as_of_ ? TRY(volume_.reader().view_at(*as_of_)) : volume_.reader().view(),
                    node};
  const auto known = TRY(reserved());
  const auto snapshot = known->snapshot_commits.find(node >> kSnapshotIdShift);
  if (snapshot == known->snapshot_commits.end()) return fail(ESTALE);
  return NodeView{TRY(volume_.reader().view_at(snapshot->second)), node & kInoMask,
                  node & ~kInoMask};
}

// The reserved directories are a little tree of their own, so no handler needs to know them.
Result<std::shared_ptr<const Nodes::Reserved>> Nodes::reserved() {
  const State::Pointer state = volume_.state();
  const std::lock_guard lock(mutex_);
  if (reserved_ && reserved_->commit >= state->commit()) return reserved_;

  const auto table = std::make_shared<Overlay>(std::make_shared<Timeline>(Timeline::Runs()));
  Reserved made{state->commit(), table};
  TreeEditor tree(*table);
  Inode top{
      .ino = kReservedNode, .mode = S_IFDIR | 0555, .uid = geteuid(), .gid = getegid(), .links = 1};
  top.atime = top.mtime = top.ctime = state->head().commit.time;
  Inode snapshots = top;
  snapshots.ino = kSnapshotsNode;
  top.link = {kRootIno, kReservedNode};
  ++top.links;
  tree.add_entry(top, {kFirstId, kSnapshotsNode, "snapshots"}, snapshots);
  for (const Snapshot& snapshot : TRY(list_snapshots(*state))) {
    made.snapshot_commits[snapshot.id] = snapshot.commit;
    Inode root = TRY(Tree(PastTable(state, snapshot.commit)).inode(kRootIno));
    root.ino |= snapshot.id << kSnapshotIdShift;
    --root.links;  // which add_entry counts again
    tree.add_entry(snapshots, {kFirstId + snapshot.id, root.ino, snapshot.name}, root);
    tree.save(root);
  }
  tree.save(top);
  tree.save(snapshots);
  tree.save(Totals{.next_id = kFirstId + state->head().next_snapshot});
  return reserved_ = std::make_shared<const Reserved>(std::move(made));
}

}  // namespace packfs

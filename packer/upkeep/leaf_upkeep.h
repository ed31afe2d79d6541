#pragma once

#include "packer/engine/writable_volume.h"

// Upkeep of the leaves. The caller holds the maintenance lock.
namespace packfs {

struct FoldOptions {
  // Rows that a later commit has changed may change again, and are left alone.
  CommitNumber quiet_until = UINT64_MAX;
  // Whether a single row is reason enough to write a full leaf anew.
  bool thorough = false;
};

// Turns the rows of plain files into leaves, those that only history or a snapshot holds too, and
// joins thin leaves. Does nothing unless the store makes leaves.
Status fold_into_leaves(WritableVolume& volume, const FoldOptions& options,
                        const Progress& progress);

// Merges small leaf objects, and rewrites those that are much dead. With `eager`, it waits for no
// trigger.
Status repack_leaves(WritableVolume& volume, bool eager, const Progress& progress);
// Moves the leaves that can be read out of these objects.
Status move_leaves_out(WritableVolume& volume, std::span<const Container> objects,
                       const Progress& progress);

// Commits an edit of each of `leaves` that still exists, a part of them at a time.
using EditLeaf = std::function<Status(const State& base, LeafEditor&, const LeafRecord&)>;
Status edit_each_leaf(Committer& committer, CommitKind kind, std::span<const LeafId> leaves,
                      const EditLeaf& edit);

// Drops the leaves that were kept only for a part of the feed that is gone.
Status drop_empty_leaves(Volume& volume, Committer& committer);

}  // namespace packfs

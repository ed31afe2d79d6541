#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

struct Removed {
  uint64_t files = 0;  // by their names
  uint64_t directories = 0;
  uint64_t bytes = 0;
};

// Deletes files and whole trees in one commit. They go to history like any deleted file. Unless
// `ignore_missing`, a path that does not exist fails with ENOENT, and then nothing is deleted.
Result<Removed> remove_paths(WritableVolume& volume, const PathSet& paths, bool ignore_missing,
                             const Progress& progress);
// Counts what that would delete.
Result<Removed> preview_removal(const Table& tree, const PathSet& paths, bool ignore_missing,
                                const Progress& progress);

// The same as steps of a commit that builds on `sealed`. Not even a file that is open outlasts
// them.
Status remove_for_good(const Table& sealed, const PathSet& paths, const BulkEditor::Step& step,
                       const Progress& progress);

// A release that reads only format 1 knows no kind of commit for deleting but expiry.
inline CommitKind in_format_of(const Volume& volume, CommitKind deleting) {
  return volume.settings().format < 2 ? CommitKind::kExpire : deleting;
}

}  // namespace packfs

#pragma once

// Removing files for good. One commit takes them out of the tree and its history, and records what
// is left to do. So the rest is finished after any crash, and holds no writer up.

#include "packer/engine/writable_volume.h"

namespace packfs {

struct ErasureReceipt {
  // What was removed. The counts are of all that the tree and its history knew.
  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;
  PathSet earlier_names;
  std::vector<std::string> snapshots;
  uint64_t feed_events = 0;
  std::vector<std::string> set_aside;  // files of the store's directory, deleted or rewritten

  uint64_t searched_containers = 0;
  uint64_t rewritten_containers = 0;
  uint64_t doubtful_containers = 0;  // among those, for dead bytes of unknown origin

  // What may still hold them.
  std::vector<std::string> same_bytes;  // other files
  std::vector<std::string> damaged;     // parts of the store, as sentences
  std::vector<std::string> unsearched;  // likewise, for other reasons
};

// Erases each file and directory that is or was at one of `paths`, none of which is the root. It
// changes nothing and fails with EMLINK if one has a name elsewhere too, or, unless
// `ignore_missing`, with ENOENT if there is no trace of a path. It finishes an earlier erasure
// along the way.
Result<ErasureReceipt> erase_paths(WritableVolume& volume, const PathSet& paths,
                                   bool ignore_missing, const Progress& progress);
// Says what that would do.
Result<ErasureReceipt> preview_erasure(Volume& volume, const PathSet& paths, bool ignore_missing,
                                       const Progress& progress);

Result<bool> erasure_is_unfinished(const Volume& volume);
// Quick if none is.
Status finish_erasure(WritableVolume& volume, const Progress& progress);

}  // namespace packfs

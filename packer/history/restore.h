#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

struct RestoreOptions {
  std::string path;         // in the past tree
  std::string destination;  // in the live one
  CommitNumber commit = 0;
  bool overwrite = false;
};

enum class Restored : uint8_t { kCreated, kOverwritten, kUnchanged, kInTheWay };

using TellRestored = std::function<Status(const std::string& path, Restored outcome)>;

// Brings back a file or a subtree, as new inodes that share the old contents. Directories merge,
// and files made since stay. What is in the way is replaced only with `overwrite`, and a directory
// that holds anything never. Each batch is one commit; running it again finishes the rest.
// Other upkeep waits meanwhile, so `tell` must not.
Status restore(WritableVolume& volume, const RestoreOptions& options, const Progress& progress,
               const TellRestored& tell);
// Tells what that would do. Nobody waits for it.
Status preview_restore(Volume& volume, const RestoreOptions& options, const Progress& progress,
                       const TellRestored& tell);

}  // namespace packfs

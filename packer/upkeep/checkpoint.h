#pragma once

// Keeps the timeline to a few objects. The caller holds the maintenance lock.

#include "packer/engine/writable_volume.h"

namespace packfs {

// Merges the newest runs if they are due. Writes nothing otherwise.
Status merge_timeline(WritableVolume& volume, const Progress& progress);

// Replaces the timeline with one checkpoint, and compacts the index. Each supplies what is damaged
// in the other. Does nothing if the last commit is a checkpoint.
Status write_checkpoint(WritableVolume& volume, const Progress& progress);

}  // namespace packfs

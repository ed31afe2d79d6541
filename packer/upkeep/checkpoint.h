#pragma once

// Keeps the timeline to a few objects. The caller holds the maintenance turn.

#include "packer/engine/volume.h"

namespace packfs {

// Merges the newest runs if they are due. Writes nothing otherwise.
Status merge_timeline(Volume& volume);

// Replaces the timeline with one checkpoint, and compacts the index. Each supplies what is damaged
// in the other. Does nothing if the last commit is a checkpoint.
Status write_checkpoint(Volume& volume);

}  // namespace packfs

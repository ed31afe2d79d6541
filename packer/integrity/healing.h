#pragma once

// The writer's care of parity, and of the objects that it has mended.

#include "packer/engine/writable_volume.h"

namespace packfs {

// Gives parity to the sound objects that lack it, and removes what is needless. Quick unless
// something has happened since the last call.
Status complete_parity(WritableVolume& volume, const Progress& progress);

// These compare objects with their parity. Where the two differ, the object's own checksums decide
// which is to be written anew. They leave damage that is beyond healing for others to report.
Status verify_parity(WritableVolume& volume, const Container& object);
Status verify_parity(WritableVolume& volume, const Run::Pointer& run);

// Replaces the objects that readers get right only through parity. For a remote store that takes
// commits, and a container that new copies keep in use waits for the next call. The caller holds
// the maintenance lock.
Status finish_healing(WritableVolume& volume, const Progress& progress);

// Writes a checkpoint that covers every run there is. The caller holds the maintenance lock.
Status renew_timeline(WritableVolume& volume, const Progress& progress);

}  // namespace packfs

#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

// Destroys every record that the store no longer needs, and so has no need to know which were
// erased: what leaves say of gone files, old leaves and runs, the index, retired objects with their
// parity, and the cache. It fails with EBUSY if readers go on using those. Returns why any leaves
// could not be wiped. The caller holds the maintenance lock.
Result<std::vector<std::string>> wipe_needless(WritableVolume& volume, const Progress& progress);

}  // namespace packfs

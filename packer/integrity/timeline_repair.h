#pragma once

#include "packer/integrity/repair.h"

namespace packfs {

// Gives a store that does not open a whole timeline: its own, or else the index or that of `copy`
// with the later commits that can be read. `copy` may be null. Returns false if only salvage can
// help. The caller holds the store's lock.
Result<bool> mend_timeline(const StoreDirectory& directory, const StoreKey::Pointer& key,
                           Volume* copy, Time now, RepairReport& report);

}  // namespace packfs

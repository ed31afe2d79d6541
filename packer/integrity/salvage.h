#pragma once

#include "packer/integrity/repair.h"

namespace packfs {

// The last resort: builds a new tree from the tar headers of the containers, and from the log what
// it can. It needs room for a second copy; the old store's folders end up in the salvage folder.
// The caller holds the store's lock. Until it is done the store does not open, and a second call
// finishes an interrupted one.
Status salvage(const StoreDirectory& directory, const StoreKey::Pointer& key, const Clock& clock,
               const Progress& progress, RepairReport& report);
bool salvage_is_unfinished(const StoreDirectory& directory);

}  // namespace packfs

#pragma once

#include "index/table/table.h"
#include "packer/engine/storage/store_directory.h"

namespace packfs {

// Deletes all that a state directory has cached of a remote store.
Status empty_cache(const StoreDirectory& directory);
// Does that, and drops the timeline and leaves that it has kept from a time as the writer, unless
// both were done since the last erasure that `state` knows of.
Status drop_erased_from_cache(const StoreDirectory& directory, const Table& state);

}  // namespace packfs

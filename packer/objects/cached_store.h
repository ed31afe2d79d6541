#pragma once

#include "packer/objects/object_store.h"

namespace packfs {

// `remote`, with reads that are joined and read ahead through a checksummed cache in `directory`.
// The cache outlives the process, and several processes may share it. It holds about
// `capacity_bytes` at most, and leaves a tenth of its disk free. Trouble with it is never an error.
//
// A name must never be reused for other bytes within a `store_id`. What is cached opens and reads
// with no request, so also in an outage, and also after another machine has removed it: ask `list`
// whether an object exists. `disk` must outlive the store and its objects.
std::unique_ptr<ObjectStore> with_disk_cache(std::shared_ptr<ObjectStore> remote, Disk& disk,
                                             std::string directory, uint64_t capacity_bytes,
                                             uint64_t store_id);

}  // namespace packfs

#pragma once

// Fills an empty volume from what is left of a store. What has no place goes to lost+found.

#include "packer/integrity/repair.h"

namespace packfs {

// Of several members with one name, the newest wins. Bytes that cannot be read give EIO later.
Status salvage_containers(ObjectStore& store, WritableVolume& volume, const Progress& progress,
                          RepairReport& report);

// The log names directories by number only, so what it wrote goes to lost+found/log.
Status salvage_log(const LogReader& log, WritableVolume& volume, RepairReport& report);

}  // namespace packfs

#pragma once

#include "packer/objects/object_store.h"

namespace packfs {

// Copies an object into the salvage folder, unless it is gone or was copied before. Returns the
// copy's name.
Result<std::string> set_aside(ObjectStore& store, const std::string& name);
Status set_timeline_aside(ObjectStore& store);

}  // namespace packfs

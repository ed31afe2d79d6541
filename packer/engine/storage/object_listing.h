#pragma once

#include "packer/format/container_format.h"
#include "packer/objects/object_store.h"

namespace packfs {

struct ListedObject {
  container_format::Name name;
  uint64_t bytes = 0;
};

// The containers and leaf objects that a store has, whether or not a commit does.
Result<std::vector<ListedObject>> list_objects(ObjectStore& store);
// Removes what crashes left of uploads of those. None may be under way.
Status remove_unfinished_objects(ObjectStore& store);

}  // namespace packfs

#pragma once

#include "index/tree/commit_records.h"
#include "packer/objects/object_store.h"

namespace packfs {

// That `store` has this very container, judged by its size and seek table; with `data`, by all its
// bytes. Fails with ENOENT if it has none by that name, and with kDamaged if it has another.
Status check_container(ObjectStore& store, const Container& container, bool data);
Status check_container(const std::shared_ptr<const Readable>& object, const Container& container,
                       bool data);

}  // namespace packfs

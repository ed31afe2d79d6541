#include "packer/engine/storage/container_check.h"

#include "packer/format/container_reader.h"

namespace packfs {

Status check_container(ObjectStore& store, const Container& container, bool data) {
  return check_container(TRY(store.open_uncached(container_format::object_name(container))),
                         container, data);
}

Status check_container(const std::shared_ptr<const Readable>& object, const Container& container,
                       bool data) {
  if (const uint64_t size = TRY(object->size()); size != container.stored_bytes) {
    return fail(kDamaged, "{} has {} bytes instead of {}", object->name(), size,
                container.stored_bytes);
  }
  const ContainerReader reader = TRY(ContainerReader::open(object, &container));
  return data || !reader.trusted() ? reader.verify() : Status();
}

}  // namespace packfs

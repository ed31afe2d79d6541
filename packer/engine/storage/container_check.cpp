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
  if (holds_leaves(container.id)) {
    if (data && checksum(TRY(object->read(0, container.stored_bytes))) != container.seek_table_hash)
      return fail(kDamaged, "{} is damaged: it holds the wrong bytes", object->name());
    return {};
  }
  const ContainerReader reader = TRY(ContainerReader::open(object, &container));
  return data || !reader.trusted() ? reader.verify() : Status();
}

}  // namespace packfs

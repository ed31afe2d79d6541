#include "packer/engine/storage/container_check.h"

#include "packer/format/container_reader.h"

namespace packfs {
namespace {

Status check_size_and_hash(const Readable& object, const Container& container, bool hash) {
  if (const uint64_t size = TRY(object.size()); size != container.stored_bytes) {
    return fail(kDamaged, "{} has {} bytes instead of {}", object.name(), size,
                container.stored_bytes);
  }
  if (hash && checksum(TRY(object.read(0, container.stored_bytes))) != container.seek_table_hash)
    return fail(kDamaged, "{} is damaged: it holds the wrong bytes", object.name());
  return {};
}

}  // namespace

Status check_container(ObjectStore& store, const Container& container, bool data) {
  return check_container(TRY(store.open_uncached(container_format::object_name(container))),
                         container, data);
}

Status check_container(const std::shared_ptr<const Readable>& object, const Container& container,
                       bool data) {
  const bool leaves = holds_leaves(container.id);
  TRY(mending(*object, [&] { return check_size_and_hash(*object, container, data && leaves); }));
  if (leaves) return {};
  const ContainerReader reader = TRY(ContainerReader::open(object, &container));
  return data || !reader.trusted() ? reader.verify() : Status();
}

}  // namespace packfs

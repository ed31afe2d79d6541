#pragma once

#include <functional>
#include <map>

#include "base/lru_cache.h"
#include "packer/engine/storage/notes.h"
#include "packer/format/leaf_format.h"
#include "packer/objects/object_store.h"

namespace packfs {

// Reads leaves out of their objects, through a bounded cache. It gives the right files or fails,
// and notes the damage that it meets. Thread-safe.
class LeafReader {
 public:
  // Whether the store's newest commit has an object. One that is missing is damage if so; if not,
  // a writer elsewhere has moved on, and reading fails with ESTALE.
  using IsInUse = std::function<Result<bool>(ContainerId)>;

  LeafReader(ObjectStore& store, DamageNotes& damage, uint64_t cache_bytes, IsInUse is_in_use);

  Result<std::shared_ptr<const LeafFiles>> read(const LeafRecord& record);
  // Keeps the leaf objects of a state open, so that a local writer cannot take them away: all of
  // them, or as many as there are descriptors to spare. Call it before anything is read.
  Status hold_objects(const Table& rows);
  // Closes a deleted object, whose space is held while it is open.
  void forget(ContainerId id) { objects_.erase(id); }

 private:
  using Object = std::shared_ptr<const Readable>;

  Result<Object> open(CommitNumber generation, ContainerId id);
  static Result<LeafFiles> fetch(const Result<Object>& object, const LeafRecord& record);

  ObjectStore& store_;
  DamageNotes& damage_;
  const IsInUse is_in_use_;
  std::map<ContainerId, Object> held_;
  LruCache<ContainerId, Readable> objects_;
  LruCache<std::pair<ContainerId, uint64_t>, LeafFiles> leaves_;  // by object and offset
};

}  // namespace packfs

#pragma once

#include <map>

#include "base/lru_cache.h"
#include "packer/engine/volume.h"
#include "packer/format/container_reader.h"

namespace packfs {

// The containers of one scan. It reads each seek table once and keeps it, though it keeps only so
// many objects open. It reads past any cache, which would fetch more than was asked for.
class ScannedContainers {
 public:
  ScannedContainers(Volume& volume, State::Pointer state);

  // Null if it cannot be read or is damaged. Not thread-safe.
  const ContainerReader* open(ContainerId id);
  // One that has been opened. Thread-safe.
  const ContainerReader& at(ContainerId id) const { return *readers_.at(id); }

 private:
  class Reopening;

  ObjectStore& store_;
  const State::Pointer state_;
  LruCache<std::string, Readable> objects_;
  std::map<ContainerId, std::optional<ContainerReader>> readers_;
};

}  // namespace packfs

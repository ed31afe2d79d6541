#pragma once

#include <map>

#include "packer/engine/writable_volume.h"

namespace packfs {

// Proves that the server of a remote store holds what files need. Reading them does not, as that
// may be answered from the state directory or a cache.
class UploadCheck {
 public:
  explicit UploadCheck(WritableVolume& volume) : volume_(volume) {}

  // Flushes, and reads the server's timeline and leaves.
  Status check_metadata(const Progress& progress);
  // Reads each container of a file from the server, unless it has done so. `state` was flushed.
  Status check_file(const Table& state, const Inode& file);

 private:
  WritableVolume& volume_;
  std::map<ContainerId, Status> verdicts_;
};

}  // namespace packfs

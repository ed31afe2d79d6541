#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/descriptor.h"

namespace packfs {

// Memory that outlives its process if another holds its descriptor. It comes in blocks, which start
// as zeros and never move. As with any memory, running out throws. Not thread-safe.
class SharedMemory {
 public:
  static Descriptor create();

  // `block_bytes` is a multiple of 64 KiB, and the same for all who use the file. Without a file,
  // one is made when it is first needed.
  explicit SharedMemory(size_t block_bytes, Descriptor file = Descriptor());
  SharedMemory(SharedMemory&&) = default;
  SharedMemory& operator=(SharedMemory&&) = default;

  size_t blocks() const { return blocks_.size(); }
  // Adds blocks up to this one. All its pages are present from then on.
  void* block(size_t index);
  // Gives up all blocks at one moment.
  void clear();

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* start) const;
  };

  size_t block_bytes_;
  Descriptor file_;
  std::vector<std::unique_ptr<void, Unmap>> blocks_;  // null until they are used
};

}  // namespace packfs

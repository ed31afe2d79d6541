#pragma once

#include <functional>

#include "base/shared_memory.h"
#include "fusefs/keeper/notices.h"
#include "fusefs/nodes.h"

namespace packfs {

// What the kernel must still be told to forget, since a commit has changed it behind its back. The
// list is in shared memory, or a worker's death would leave the kernel's cache stale for good.
// Not thread-safe.
class StaleEntries {
 public:
  explicit StaleEntries(Descriptor memory);

  // With no name, it is the inode.
  void note(Node node, std::string_view name);
  // Empties the list, once `notify` has been given all of it.
  void drop(const std::function<void(const Notices&)>& notify);

 private:
  struct Block;

  Block& block(size_t index);

  SharedMemory memory_;
  size_t last_block_ = 0;
};

}  // namespace packfs

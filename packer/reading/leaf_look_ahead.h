#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "packer/engine/leaves/leaf_table.h"

namespace packfs {

// Decodes leaves into their cache, on a thread of its own, just before a walk gets to them. It
// guesses: a commit numbers its leaves by directory, so a walk mostly wants them in a row. Nothing
// here can fail the walk, which opens each leaf itself. But damage that a guess meets is noted as
// by any reader, and the destructor waits for a read that is under way.
class LeafLookAhead {
 public:
  explicit LeafLookAhead(const LeafTable& leaves) : leaves_(leaves) {}

  // For one thread to call, with each leaf that it is about to open.
  void note(LeafId id);

 private:
  void help(const std::stop_token& stop);

  const LeafTable& leaves_;
  LeafId last_ = 0;
  uint64_t in_a_row_ = 0;

  std::mutex mutex_;
  std::condition_variable_any offered_;
  LeafId next_ = 0, end_ = 0;  // those that are on offer
  std::jthread thread_;
};

}  // namespace packfs

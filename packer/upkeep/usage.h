#pragma once

#include <array>

#include "packer/engine/volume.h"

namespace packfs {

// Where a store's space is. Live, history and dead bytes are shares of the containers, estimated
// from sizes before compression.
struct Usage {
  Totals totals;
  Commit last_commit;
  uint64_t unsealed_bytes = 0;
  uint64_t containers = 0;
  uint64_t backend_objects = 0;
  uint64_t live_bytes = 0;
  uint64_t history_bytes = 0;
  uint64_t dead_bytes = 0;
  uint64_t leaf_bytes = 0;
  uint64_t timeline_bytes = 0;
  uint64_t parity_bytes = 0;
  uint64_t log_bytes = 0;
  uint64_t index_bytes = 0;
  uint64_t block_bytes = 0;
  std::array<uint64_t, 4> containers_by_quarter{};  // of a block that they fill

  uint64_t stored_bytes() const {
    return live_bytes + history_bytes + dead_bytes + leaf_bytes + timeline_bytes + parity_bytes +
           log_bytes + index_bytes;
  }
};

Result<Usage> measure_usage(Volume& volume);
// The part that takes no listing: the tree, its containers and its leaves.
Result<Usage> recorded_usage(Volume& volume);

}  // namespace packfs

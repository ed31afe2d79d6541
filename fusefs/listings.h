#pragma once

#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "index/tree/records.h"

namespace packfs {

// The directories that are open. A listing ends at the entries that existed when it began, or a
// program that makes a file for each one it lists would never finish. Thread-safe.
class Listings {
 public:
  struct Opened {
    uint64_t handle;
    // Listings that end at different entries must not share the kernel's cache, so one at a time
    // may use it.
    bool may_cache;
  };

  Opened open(uint64_t node);
  void close(uint64_t handle);
  // The first cookie that the listing leaves out. `restart` sets it to `next_cookie`.
  Cookie horizon(uint64_t handle, bool restart, Cookie next_cookie);

 private:
  struct Listing {
    uint64_t caching_node = 0;
    Cookie horizon = 0;
  };

  std::mutex mutex_;
  uint64_t next_handle_ = 1;
  std::unordered_map<uint64_t, Listing> open_;
  std::unordered_set<uint64_t> caching_nodes_;
};

}  // namespace packfs

#pragma once

#include <mutex>
#include <unordered_set>

#include "base/shared_map.h"
#include "index/tree/records.h"

namespace packfs {

// The directories that are open. A listing ends at the entries that existed when it began, or a
// program that makes a file for each one it lists would never finish. Thread-safe.
class Listings {
 public:
  // Goes on with those in that shared memory, if there is any.
  explicit Listings(Descriptor memory = Descriptor());

  // Returns whether it may use the kernel's cache. Listings that end at different entries must not
  // share that, so one at a time may. These two can be repeated, as no handle is used again.
  bool open(uint64_t handle, uint64_t node);
  void close(uint64_t handle);
  // The first cookie that the listing leaves out. `restart` sets it to `next_cookie`.
  Cookie horizon(uint64_t handle, bool restart, Cookie next_cookie);

 private:
  struct Listing {
    uint64_t caching_node = 0;
    Cookie horizon = 0;
  };

  std::mutex mutex_;
  SharedMap<Listing> open_;
  std::unordered_set<uint64_t> caching_nodes_;
};

}  // namespace packfs

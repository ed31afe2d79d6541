#include "fusefs/listings.h"

namespace packfs {

Listings::Opened Listings::open(uint64_t node) {
  const std::lock_guard lock(mutex_);
  const bool may_cache = caching_nodes_.insert(node).second;
  open_[next_handle_] = {may_cache ? node : 0};
  return {next_handle_++, may_cache};
}

void Listings::close(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  caching_nodes_.erase(open_[handle].caching_node);
  open_.erase(handle);
}

Cookie Listings::horizon(uint64_t handle, bool restart, Cookie next_cookie) {
  const std::lock_guard lock(mutex_);
  Listing& listing = open_[handle];
  if (restart || listing.horizon == 0) listing.horizon = next_cookie;
  return listing.horizon;
}

}  // namespace packfs

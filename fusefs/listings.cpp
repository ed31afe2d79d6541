#include "fusefs/listings.h"

namespace packfs {

Listings::Listings(Descriptor memory) : open_(std::move(memory)) {
  open_.for_each([&](uint64_t /*handle*/, const Listing& listing) {
    caching_nodes_.insert(listing.caching_node);
  });
}

bool Listings::open(uint64_t handle, uint64_t node) {
  const std::lock_guard lock(mutex_);
  return open_.add(handle, {caching_nodes_.insert(node).second ? node : 0}).caching_node != 0;
}

void Listings::close(uint64_t handle) {
  const std::lock_guard lock(mutex_);
  if (const Listing* listing = open_.find(handle)) caching_nodes_.erase(listing->caching_node);
  open_.erase(handle);
}

Cookie Listings::horizon(uint64_t handle, bool restart, Cookie next_cookie) {
  const std::lock_guard lock(mutex_);
  Listing* listing = open_.find(handle);
  if (listing == nullptr) return next_cookie;
  if (restart || listing->horizon == 0) listing->horizon = next_cookie;
  return listing->horizon;
}

}  // namespace packfs

#pragma once

#include <mutex>
#include <thread>

#include "fusefs/filesystem.h"
#include "packer/replication/follower.h"

namespace packfs {

// Keeps a read-only mount in step with a writer elsewhere. Thread-safe.
class CacheRefresher {
 public:
  // With an interval, the mount shows each new commit. With 0 it shows a fixed one, and only moves
  // on to where the writer has put that.
  CacheRefresher(Filesystem& filesystem, uint64_t interval_seconds);

  // Whether a request that failed so is worth another try, now that we have caught up.
  bool recover(const Error& error);

 private:
  Status catch_up();
  void follow(const std::stop_token& stop);

  Filesystem& filesystem_;
  Follower follower_;
  const uint64_t interval_seconds_;
  std::mutex mutex_;
  std::vector<Ino> stale_;
  std::jthread thread_;
};

}  // namespace packfs

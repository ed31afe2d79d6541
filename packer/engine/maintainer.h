#pragma once

#include <atomic>
#include <mutex>

#include "base/progress.h"

namespace packfs {

using MaintenanceLock = std::unique_lock<std::timed_mutex>;

// Decides who may run upkeep now. Repacking, cleaning, checking, restoring and the commits of an
// import run one at a time, and whoever runs can see that another is waiting. Thread-safe.
class Maintainer {
 public:
  // Gives up if `progress` fails while it waits, or upkeep is cancelled.
  Result<MaintenanceLock> take(const Progress& progress);
  bool is_wanted() const { return waiting_ > 0; }

  // For good, as the volume is about to close.
  void cancel() { cancelled_ = true; }
  // For long work to ask now and then. Fails with ECANCELED.
  Status still_wanted() const;

 private:
  std::timed_mutex mutex_;
  std::atomic<int> waiting_ = 0;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace packfs

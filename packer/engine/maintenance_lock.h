#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>

#include "base/result.h"

namespace packfs {

// A mutex for long work, whose holder can see that another is waiting.
class MaintenanceLock {
 public:
  using Lock = std::unique_lock<std::timed_mutex>;

  // Calls `still_wanted` now and then while it waits, and gives up with its failure.
  Result<Lock> take(const std::function<Status()>& still_wanted) {
    Lock lock(mutex_, std::defer_lock);
    Status wanted;
    ++waiting_;
    // The system clock, because sanitizers do not know the steady clock's timed lock.
    while (wanted && !lock.try_lock_until(std::chrono::system_clock::now() + kPatience)) {
      wanted = still_wanted();
    }
    --waiting_;
    TRY(wanted);
    return lock;
  }

  bool is_wanted() const { return waiting_ > 0; }

 private:
  static constexpr std::chrono::milliseconds kPatience{100};

  std::timed_mutex mutex_;
  std::atomic<int> waiting_ = 0;
};

}  // namespace packfs

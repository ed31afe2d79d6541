#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "base/logging.h"
#include "base/result.h"
#include "base/text.h"

namespace packfs {

// A credential that is loaded at first use, and again before its `expiry`, an optional number of
// seconds since 1970. Callers that need it at once share one load and its outcome. Thread-safe.
template <class Credential>
class Renewed {
 public:
  // If loading fails while the old one is still good, that is only logged.
  Result<Credential> get(const std::function<Result<Credential>()>& load) {
    std::unique_lock lock(mutex_);
    if (usable() && (loading_ || system_time().seconds < renew_at_)) return held_;
    if (loading_) {
      const uint64_t awaited = loads_;
      loaded_.wait(lock, [&] { return loads_ != awaited; });
      return held_;
    }
    loading_ = true;
    lock.unlock();
    Result<Credential> fresh = load();
    lock.lock();
    if (!fresh && usable()) {
      log_warning(fresh.error().message);
    } else {
      held_ = std::move(fresh);
      refused_ = false;
    }
    renew_at_ = INT64_MAX;
    if (held_ && held_->expiry) {
      const int64_t left = *held_->expiry - system_time().seconds;
      renew_at_ = *held_->expiry - std::min(kEarlySeconds, left / 2);
    }
    loading_ = false;
    ++loads_;
    loaded_.notify_all();
    return held_;
  }

  // Makes `get` load again, unless that has happened since it gave `refused`.
  void distrust(const Credential& refused) {
    const std::lock_guard lock(mutex_);
    if (held_ && *held_ == refused) refused_ = true;
  }

 private:
  static constexpr int64_t kEarlySeconds = 5 * kMinute;

  bool usable() const {
    return held_ && !refused_ && held_->expiry.value_or(INT64_MAX) > system_time().seconds;
  }

  std::mutex mutex_;
  std::condition_variable loaded_;
  bool loading_ = false;
  uint64_t loads_ = 0;
  Result<Credential> held_ = fail(EACCES);
  bool refused_ = false;
  int64_t renew_at_ = 0;
};

}  // namespace packfs

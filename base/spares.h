#pragma once

#include <pthread.h>

#include <mutex>
#include <vector>

namespace packfs {

// Values that are costly to set up, kept for their next user. There is one pool for each type. It
// is thread-safe, and stays usable in a child that was forked while another thread used it.
template <class T>
class Spares {
 public:
  // Never destroyed, as threads may still use it when the process exits.
  static Spares& all() {
    static Spares& spares = *new Spares;
    return spares;
  }

  // T() if there is none.
  T take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return T();
    T taken = std::move(spare_.back());
    spare_.pop_back();
    return taken;
  }

  void give(T used) {
    const std::lock_guard lock(mutex_);
    if (spare_.size() < kMost) spare_.push_back(std::move(used));
  }

 private:
  static constexpr size_t kMost = 32;

  Spares() {
    spare_.reserve(kMost);
    const auto unlock = [] { mutex_.unlock(); };
    pthread_atfork([] { mutex_.lock(); }, unlock, unlock);
  }

  static inline std::mutex mutex_;
  std::vector<T> spare_;
};

}  // namespace packfs

#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

namespace packfs {

// Tells a source that makes its reader wait from one that answers out of memory. It is slow once
// more than about one call in nine waits, until hardly any does. Thread-safe; a call may be missed.
class SourcePace {
 public:
  template <typename Call>
  auto timed(const Call& call) {
    const auto start = std::chrono::steady_clock::now();
    auto result = call();
    note(std::chrono::steady_clock::now() - start > kWait);
    return result;
  }

  bool is_slow() const { return slow_; }

 private:
  static constexpr std::chrono::microseconds kWait{80};
  static constexpr int kScoreOfWait = 8;
  static constexpr int kSlowScore = 48;
  static constexpr int kTopScore = 256;

  void note(bool waited) {
    if (!waited && score_ == 0) return;
    const int score = std::clamp(score_ + (waited ? kScoreOfWait : -1), 0, kTopScore);
    score_ = score;
    if (score == 0 || score >= kSlowScore) slow_ = score > 0;
  }

  std::atomic<int> score_ = 0;
  std::atomic<bool> slow_ = false;
};

}  // namespace packfs

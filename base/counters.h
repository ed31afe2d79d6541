#pragma once

// What the process has done so far, for the metrics.

#include <atomic>
#include <cstdint>

namespace packfs {

class Counter {
 public:
  void add(uint64_t amount = 1) { value_.fetch_add(amount, std::memory_order_relaxed); }
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

struct Counters {
  Counter cache_hits;  // of decoded frames
  Counter cache_misses;
  Counter repacked_bytes;
  Counter scrubbed_bytes;
};

inline constinit Counters counters;

}  // namespace packfs

#pragma once

#include <array>
#include <chrono>
#include <string_view>

#include "base/counters.h"

struct fuse_buf;

namespace packfs {

// Counts the kernel's requests by operation and by how long they took. Thread-safe.
class RequestMeter {
 public:
  // The buckets' upper ends; one more takes the rest.
  static constexpr std::array<double, 7> kBucketSeconds{1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10};

  struct Operation {
    std::string_view name;
    std::array<Counter, kBucketSeconds.size() + 1> requests;
    Counter nanos;
  };

  RequestMeter();

  void record(const fuse_buf& request, std::chrono::nanoseconds took);
  // Some have no name, and are never counted.
  const auto& operations() const { return by_opcode_; }

 private:
  std::array<Operation, 64> by_opcode_;  // 0 stands for all that have no name
};

}  // namespace packfs

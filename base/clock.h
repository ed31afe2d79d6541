#pragma once

#include <compare>
#include <cstdint>
#include <functional>

#include "base/coding.h"

namespace packfs {

// A moment since 1970, UTC.
struct Time {
  int64_t seconds = 0;
  uint32_t nanos = 0;

  PACKFS_FIELDS(seconds, nanos)
  auto operator<=>(const Time&) const = default;
};

// The seam for the time of day. Must be thread-safe.
using Clock = std::function<Time()>;

Time system_time();

}  // namespace packfs

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace packfs {

// When the period ends, in the local zone, that a directory's path names: "dt=2026-12-25/hh=09",
// "year=2026/month=12", "date=20261225" or "2026-12-25". Nothing unless its last name is a part of
// that date. A bare number is never taken for a date, nor one under a key that is not about time.
std::optional<int64_t> partition_end(std::string_view directory);

}  // namespace packfs

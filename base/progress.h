#pragma once

#include <functional>
#include <string_view>

#include "base/result.h"

namespace packfs {

// Told how far long work is, in bytes; a total of 0 is unknown. It may sleep to slow the work down.
// Its failure stops the work, which leaves the store sound.
using Progress = std::function<Status(std::string_view stage, uint64_t done, uint64_t total)>;

inline Status no_progress(std::string_view /*stage*/, uint64_t /*done*/, uint64_t /*total*/) {
  return {};
}

}  // namespace packfs

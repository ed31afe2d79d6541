#pragma once

// Independent zstd frames that record their plain size and end in a checksum. Thread-safe.

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace packfs {

Result<std::string> compress(std::string_view plain, int level);

// Fails with kDamaged unless `frame` is exactly one sound frame of at most `limit_bytes`.
Result<std::string> decompress(std::string_view frame, uint64_t limit_bytes);

// The stored size of the frame that `bytes` start with; 0 if it is cut short or is no frame.
size_t frame_size(std::string_view bytes);

}  // namespace packfs

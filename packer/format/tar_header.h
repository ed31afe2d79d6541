#pragma once

// The tar headers of containers: ustar, with a pax record only for what ustar cannot hold.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/result.h"

namespace packfs {

inline constexpr uint64_t kTarBlockBytes = 512;

struct TarHeader {
  std::string path;
  uint32_t mode = 0;  // with the type; tar has none for a socket
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t mtime_seconds = 0;
  uint64_t size = 0;  // of the bytes that follow
  uint64_t device = 0;
  std::string target;  // of a symbolic or hard link
  bool hard_link = false;

  bool operator==(const TarHeader&) const = default;
};

// A whole number of blocks. `more_records` are pax records that follow, and so override, its own.
std::string encode_tar_header(const TarHeader& header, std::string_view more_records = {});
std::string encode_pax_record(std::string_view key, std::string_view value);

// Reads what encode_tar_header wrote, asking `next` for that many bytes at a time. Gives nothing
// at the end of the archive. Fails with kDamaged.
Result<std::optional<TarHeader>> decode_tar_header(
    const std::function<Result<std::string>(uint64_t count)>& next);

inline uint64_t tar_padding(uint64_t size) { return (0 - size) % kTarBlockBytes; }

// What the checksum field of a whole header block should say.
uint64_t tar_header_sum(std::string_view block);

}  // namespace packfs

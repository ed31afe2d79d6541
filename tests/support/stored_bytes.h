#pragma once

#include "base/compression.h"
#include "tests/support/test_store.h"

namespace packfs {

// Raw, or in any zstd frame at any depth.
inline bool holds_text(std::string_view bytes, std::string_view text) {
  if (bytes.find(text) != std::string_view::npos) return true;
  for (size_t at = 0; (at = bytes.find("\x28\xb5\x2f\xfd", at)) != std::string_view::npos; ++at) {
    const auto plain = decompress(bytes.substr(at, frame_size(bytes.substr(at))), 64 * kMiB);
    if (plain && holds_text(*plain, text)) return true;
  }
  return false;
}

inline std::vector<std::string> files_holding(FakeDisk& disk, std::string_view text) {
  std::vector<std::string> paths = disk.files();
  std::erase_if(paths,
                [&](auto& path) { return !holds_text(disk.read_file(path).value_or(""), text); });
  return paths;
}

}  // namespace packfs

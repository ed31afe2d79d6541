#pragma once

// The list of files that ends a zip. libarchive and libzip each miss some sound lists, and neither
// gives a name's bytes together with the flag that says what they mean.

#include <vector>

#include "packer/interchange/stream.h"

namespace packfs {

struct ZipEntry {
  static constexpr uint16_t kEncrypted = 1, kSizesFollow = 8, kUtf8Name = 0x800;

  std::string name, extra;
  uint8_t system = 0;  // that made it
  uint16_t flags = 0, method = 0;
  uint32_t dos_time = 0, crc = 0, attributes = 0;
  uint64_t stored_size = 0, size = 0;
  // Its header and data lie between these offsets in the file, and no other entry's do.
  uint64_t from = 0, until = 0;
};

// In the order of their data. Nothing if the file does not end in such a list. Other bytes, such
// as a program that extracts it, may precede the zip.
Result<std::optional<std::vector<ZipEntry>>> read_zip_list(const FileRange& file, Meter& meter);

// The contents of the extra field with that id.
std::optional<std::string_view> find_zip_extra(std::string_view extra, uint16_t id);

}  // namespace packfs

#pragma once

// Files that gzip, bzip2, xz, lzma, lzip, zstd, lz4 or compress wrote.

#include "packer/interchange/stream.h"

namespace packfs {

bool is_compressed_file(std::string_view start);

// Undoes one layer, which the meter counts as given. What comes before damage is given, and then
// the stream fails.
Result<std::unique_ptr<Stream>> uncompress_file(std::unique_ptr<Stream> stored, Meter& meter);

}  // namespace packfs

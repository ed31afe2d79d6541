#pragma once

#include "packer/interchange/stream.h"

namespace packfs {

// Snappy and LZ4 are raw blocks in Hadoop's framing.
enum class Codec : uint8_t { kZlib, kGzip, kBzip2, kZstd, kSnappy, kLz4 };

// The plain bytes of all of `stored`, which the meter counts as given. Where the codec has a
// checksum, a stream of under 4 MiB is checked before any of it is given.
std::unique_ptr<Stream> decode_stream(Codec codec, Stream& stored, Meter& meter);

// `charset` is a name that iconv knows. Fails with EILSEQ.
Result<std::string> to_utf8(std::string_view text, const char* charset);

}  // namespace packfs

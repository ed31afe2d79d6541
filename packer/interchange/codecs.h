#pragma once

#include "packer/interchange/stream.h"

namespace packfs {

// kSnappy and kLz4 are raw blocks in Hadoop's framing. kXz reads lzma and lzip too.
enum class Codec : uint8_t { kZlib, kGzip, kBzip2, kZstd, kXz, kLz4Frame, kSnappy, kLz4 };

enum class OnDamage : uint8_t {
  // Where the codec has a checksum, a stream of under 4 MiB is checked before any of it is given.
  kWithhold,
  kGiveWhatCameBefore,
};

// The plain bytes of all of `stored`, which the meter counts as given.
std::unique_ptr<Stream> decode_stream(Codec codec, Stream& stored, Meter& meter,
                                      OnDamage on_damage = OnDamage::kWithhold);

// `charset` is a name that iconv knows. Fails with EILSEQ.
Result<std::string> to_utf8(std::string_view text, const char* charset);

}  // namespace packfs

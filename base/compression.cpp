#include "base/compression.h"

#include <zstd.h>

#include <memory>
#include <mutex>

#include "base/coding.h"
#include "base/spares.h"

namespace packfs {
namespace {

constexpr size_t kHeaderStartBytes = 5;

struct FreeCompressor {
  void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
};

// They take long to set up, and so outlive the short threads that compress.
using Compressor = std::unique_ptr<ZSTD_CCtx, FreeCompressor>;

// zstd takes a frame whose checksum flag is off on trust, and passes over skippable ones.
bool starts_checksummed_frame(std::string_view bytes) {
  return bytes.size() >= kHeaderStartBytes && Decoder(bytes).fixed(4) == ZSTD_MAGICNUMBER &&
         (bytes[4] & 0x04) != 0;
}

}  // namespace

Result<std::string> compress(std::string_view plain, int level) {
  Compressor context = Spares<Compressor>::all().take();
  if (!context) context.reset(ZSTD_createCCtx());
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(plain.size()), '\0');
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), plain.data(), plain.size());
  if (ZSTD_isError(size) != 0) return fail(EIO, "cannot compress: {}", ZSTD_getErrorName(size));
  Spares<Compressor>::all().give(std::move(context));
  frame.resize(size);
  return frame;
}

Result<std::string> decompress(std::string_view frame, uint64_t limit_bytes) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const uint64_t declared = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (!starts_checksummed_frame(frame) || declared > limit_bytes) {
    return fail(kDamaged, "bad frame header");
  }
  std::string plain(declared, '\0');
  const size_t size =
      ZSTD_decompressDCtx(context.get(), plain.data(), plain.size(), frame.data(), frame.size());
  if (ZSTD_isError(size) != 0) return fail(kDamaged, "{}", ZSTD_getErrorName(size));
  if (size != declared) return fail(kDamaged, "a frame has the wrong length");
  return plain;
}

size_t frame_size(std::string_view bytes) {
  if (!starts_checksummed_frame(bytes)) return 0;
  const size_t size = ZSTD_findFrameCompressedSize(bytes.data(), bytes.size());
  return ZSTD_isError(size) != 0 ? 0 : size;
}

}  // namespace packfs

#include "packer/interchange/codecs.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <iconv.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <span>

#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kMaxChunkBytes = 64 * kMiB;

Failure damaged(std::string_view codec, std::string_view cause) {
  return fail(kDamaged, "its {} data is damaged ({})", codec, cause);
}

// Drives a library that decodes step by step. Streams may follow one another.
class SteppingDecoder : public Stream {
 public:
  SteppingDecoder(Stream& stored, Meter& meter) : stored_(stored), meter_(meter) {}
  SteppingDecoder(const SteppingDecoder&) = delete;

 protected:
  struct Step {
    size_t taken, given;
    bool ended;
  };

  bool between_streams() const { return between_streams_; }

 private:
  virtual Result<Step> step(std::string_view in, std::span<char> out) = 0;

  Result<std::string_view> fill() final {
    size_t size = 0;
    while (size < 4 * kMiB) {
      const std::string_view in = TRY(stored_.peek());
      if (between_streams_ && in.empty()) break;
      // Tapes and some tars pad with zeros, which start no stream.
      if (between_streams_ && in.front() == '\0') {
        TRY(stored_.take(in.find_first_not_of('\0')));
        continue;
      }
      if (size == buffer_.size()) buffer_.resize(std::max(4 * kKiB, 2 * size));
      const Step done = TRY(step(in, std::span(buffer_).subspan(size)));
      if (done.taken == 0 && done.given == 0 && !done.ended) return cut_short();
      TRY(stored_.take(done.taken));
      size += done.given;
      between_streams_ = done.ended;
    }
    TRY(meter_.count_given(size));
    return std::string_view(buffer_).substr(0, size);
  }

  Stream& stored_;
  Meter& meter_;
  std::string buffer_;
  bool between_streams_ = true;
};

class ZlibDecoder final : public SteppingDecoder {
 public:
  ZlibDecoder(Stream& stored, Meter& meter, bool gzip)
      : SteppingDecoder(stored, meter), name_(gzip ? "gzip" : "zlib") {
    inflateInit2(&state_, MAX_WBITS + (gzip ? 16 : 0));
  }
  ~ZlibDecoder() override { inflateEnd(&state_); }

 private:
  Result<Step> step(std::string_view in, std::span<char> out) override {
    if (between_streams()) inflateReset(&state_);
    state_.next_in = reinterpret_cast<const Bytef*>(in.data());
    state_.avail_in = static_cast<uInt>(in.size());
    state_.next_out = reinterpret_cast<Bytef*>(out.data());
    state_.avail_out = static_cast<uInt>(out.size());
    const int code = inflate(&state_, Z_NO_FLUSH);
    if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR) {
      return damaged(name_, state_.msg != nullptr ? state_.msg : zError(code));
    }
    return Step{in.size() - state_.avail_in, out.size() - state_.avail_out, code == Z_STREAM_END};
  }

  std::string_view name_;
  z_stream state_{};
};

class Bzip2Decoder final : public SteppingDecoder {
 public:
  using SteppingDecoder::SteppingDecoder;
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&state_); }

 private:
  Result<Step> step(std::string_view in, std::span<char> out) override {
    if (between_streams()) {
      BZ2_bzDecompressEnd(&state_);
      if (BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) return fail(ENOMEM);
    }
    state_.next_in = const_cast<char*>(in.data());
    state_.avail_in = static_cast<unsigned>(in.size());
    state_.next_out = out.data();
    state_.avail_out = static_cast<unsigned>(out.size());
    const int code = BZ2_bzDecompress(&state_);
    if (code != BZ_OK && code != BZ_STREAM_END) return damaged("bzip2", "a check fails");
    return Step{in.size() - state_.avail_in, out.size() - state_.avail_out, code == BZ_STREAM_END};
  }

  bz_stream state_{};
};

class ZstdDecoder final : public SteppingDecoder {
 public:
  using SteppingDecoder::SteppingDecoder;
  ~ZstdDecoder() override { ZSTD_freeDCtx(state_); }

 private:
  Result<Step> step(std::string_view in, std::span<char> out) override {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t code = ZSTD_decompressStream(state_, &to, &from);
    if (ZSTD_isError(code) != 0) return damaged("zstd", ZSTD_getErrorName(code));
    return Step{from.pos, to.pos, code == 0};
  }

  ZSTD_DCtx* state_ = ZSTD_createDCtx();
};

// Groups, each a plain length and then as many chunks as give that length.
class FramedDecoder final : public Stream {
 public:
  FramedDecoder(Stream& stored, Meter& meter, Codec codec)
      : stored_(stored), meter_(meter), is_lz4_(codec == Codec::kLz4) {}

 private:
  Result<std::string_view> fill() override {
    size_t size = 0;
    while (size == 0) {
      if (group_left_ == 0) {
        if (TRY(stored_.at_end())) break;
        group_left_ = static_cast<uint32_t>(TRY(stored_.take_int32()));
        continue;
      }
      const auto length = static_cast<uint32_t>(TRY(stored_.take_int32()));
      if (length > kMaxChunkBytes) return bad("a chunk is absurdly long");
      size = TRY(decode_chunk(TRY(stored_.take_exactly(length))));
      group_left_ -= size;
    }
    TRY(meter_.count_given(size));
    return std::string_view(buffer_).substr(0, size);
  }

  Result<size_t> decode_chunk(const std::string& chunk) {
    constexpr uint64_t kBestRatio = 256;  // of either codec
    size_t size = std::min({group_left_, kMaxChunkBytes, kBestRatio * chunk.size()});
    if (buffer_.size() < size) buffer_.resize(size);
    if (is_lz4_) {
      const int got = LZ4_decompress_safe(chunk.data(), buffer_.data(),
                                          static_cast<int>(chunk.size()), static_cast<int>(size));
      if (got >= 0) return got;
    } else if (snappy_uncompress(chunk.data(), chunk.size(), buffer_.data(), &size) == SNAPPY_OK) {
      return size;
    }
    return bad("a chunk does not decode");
  }

  Failure bad(std::string_view cause) const { return damaged(is_lz4_ ? "LZ4" : "Snappy", cause); }

  Stream& stored_;
  Meter& meter_;
  bool is_lz4_;
  uint64_t group_left_ = 0;
  std::string buffer_;
};

}  // namespace

std::unique_ptr<Stream> decode_stream(Codec codec, Stream& stored, Meter& meter) {
  switch (codec) {
    case Codec::kZlib:
    case Codec::kGzip:
      return std::make_unique<ZlibDecoder>(stored, meter, codec == Codec::kGzip);
    case Codec::kBzip2:
      return std::make_unique<Bzip2Decoder>(stored, meter);
    case Codec::kZstd:
      return std::make_unique<ZstdDecoder>(stored, meter);
    default:
      return std::make_unique<FramedDecoder>(stored, meter, codec);
  }
}

Result<std::string> to_utf8(std::string_view text, const char* charset) {
  const iconv_t converter = iconv_open("UTF-8", charset);
  if (reinterpret_cast<intptr_t>(converter) == -1) return fail_errno("convert from", charset);
  std::string converted(3 * text.size(), '\0');
  char* in = const_cast<char*>(text.data());
  char* out = converted.data();
  size_t in_left = text.size();
  size_t out_left = converted.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) return fail(EILSEQ, "it is not valid {}", charset);
  converted.resize(converted.size() - out_left);
  return converted;
}

}  // namespace packfs

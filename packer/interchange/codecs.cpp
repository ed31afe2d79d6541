#include "packer/interchange/codecs.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <iconv.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <span>

#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kMaxChunkBytes = 64 * kMiB;
constexpr uint64_t kMaxXzMemoryBytes = 512 * kMiB;

Failure damaged(std::string_view codec, std::string_view cause) {
  return fail(kDamaged, "its {} data is damaged ({})", codec, cause);
}

// Drives a library that decodes step by step. Streams may follow one another.
class SteppingDecoder : public Stream {
 public:
  SteppingDecoder(Stream& stored, Meter& meter, OnDamage on_damage)
      : stored_(stored), meter_(meter), on_damage_(on_damage) {}
  SteppingDecoder(const SteppingDecoder&) = delete;

 protected:
  struct Step {
    size_t taken, given;
    bool ended;
    Status outcome;  // a step that fails may still have given bytes
  };

  bool between_streams() const { return between_streams_; }

 private:
  virtual Step step(std::string_view in, std::span<char> out) = 0;

  Result<std::string_view> fill() final {
    TRY(outcome_);
    size_t size = 0;
    outcome_ = decode(size);
    TRY(meter_.count_given(size));
    if (size == 0 || on_damage_ == OnDamage::kWithhold) TRY(outcome_);
    return std::string_view(buffer_).substr(0, size);
  }

  Status decode(size_t& size) {
    while (size < 4 * kMiB) {
      const std::string_view in = TRY(stored_.peek());
      if (between_streams_ && in.empty()) break;
      // Tapes and some tars pad with zeros, which start no stream.
      if (between_streams_ && in.front() == '\0') {
        TRY(stored_.take(in.find_first_not_of('\0')));
        continue;
      }
      if (size == buffer_.size()) buffer_.resize(std::max(4 * kKiB, 2 * size));
      Step done = step(in, std::span(buffer_).subspan(size));
      size += done.given;
      if (done.outcome.failed_with(kDamaged) && on_damage_ == OnDamage::kGiveWhatCameBefore) {
        done.outcome.error().message += "; files that came before may be wrong too";
      }
      TRY(done.outcome);
      if (done.taken == 0 && done.given == 0 && !done.ended) return cut_short();
      TRY(stored_.take(done.taken));
      between_streams_ = done.ended;
    }
    return {};
  }

  Stream& stored_;
  Meter& meter_;
  OnDamage on_damage_;
  Status outcome_;
  std::string buffer_;
  bool between_streams_ = true;
};

class ZlibDecoder final : public SteppingDecoder {
 public:
  ZlibDecoder(Stream& stored, Meter& meter, OnDamage on_damage, bool gzip)
      : SteppingDecoder(stored, meter, on_damage), name_(gzip ? "gzip" : "zlib") {
    inflateInit2(&state_, MAX_WBITS + (gzip ? 16 : 0));
  }
  ~ZlibDecoder() override { inflateEnd(&state_); }

 private:
  Step step(std::string_view in, std::span<char> out) override {
    if (between_streams()) inflateReset(&state_);
    state_.next_in = reinterpret_cast<const Bytef*>(in.data());
    state_.avail_in = static_cast<uInt>(in.size());
    state_.next_out = reinterpret_cast<Bytef*>(out.data());
    state_.avail_out = static_cast<uInt>(out.size());
    const int code = inflate(&state_, Z_NO_FLUSH);
    Step done{in.size() - state_.avail_in, out.size() - state_.avail_out, code == Z_STREAM_END};
    if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR) {
      done.outcome = damaged(name_, state_.msg != nullptr ? state_.msg : zError(code));
    }
    return done;
  }

  std::string_view name_;
  z_stream state_{};
};

class Bzip2Decoder final : public SteppingDecoder {
 public:
  using SteppingDecoder::SteppingDecoder;
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&state_); }

 private:
  Step step(std::string_view in, std::span<char> out) override {
    if (between_streams()) {
      BZ2_bzDecompressEnd(&state_);
      if (BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) return {.outcome = fail(ENOMEM)};
    }
    state_.next_in = const_cast<char*>(in.data());
    state_.avail_in = static_cast<unsigned>(in.size());
    state_.next_out = out.data();
    state_.avail_out = static_cast<unsigned>(out.size());
    const int code = BZ2_bzDecompress(&state_);
    Step done{in.size() - state_.avail_in, out.size() - state_.avail_out, code == BZ_STREAM_END};
    if (code != BZ_OK && code != BZ_STREAM_END) done.outcome = damaged("bzip2", "a check fails");
    return done;
  }

  bz_stream state_{};
};

class ZstdDecoder final : public SteppingDecoder {
 public:
  using SteppingDecoder::SteppingDecoder;
  ~ZstdDecoder() override { ZSTD_freeDCtx(state_); }

 private:
  Step step(std::string_view in, std::span<char> out) override {
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t code = ZSTD_decompressStream(state_, &to, &from);
    if (ZSTD_isError(code) != 0) return {.outcome = damaged("zstd", ZSTD_getErrorName(code))};
    return Step{from.pos, to.pos, code == 0};
  }

  ZSTD_DCtx* state_ = ZSTD_createDCtx();
};

class XzDecoder final : public SteppingDecoder {
 public:
  using SteppingDecoder::SteppingDecoder;
  ~XzDecoder() override { lzma_end(&state_); }

 private:
  Step step(std::string_view in, std::span<char> out) override {
    if (between_streams() && lzma_auto_decoder(&state_, kMaxXzMemoryBytes, 0) != LZMA_OK) {
      return {.outcome = fail(ENOMEM)};
    }
    state_.next_in = reinterpret_cast<const uint8_t*>(in.data());
    state_.avail_in = in.size();
    state_.next_out = reinterpret_cast<uint8_t*>(out.data());
    state_.avail_out = out.size();
    const lzma_ret code = lzma_code(&state_, LZMA_RUN);
    Step done{in.size() - state_.avail_in, out.size() - state_.avail_out, code == LZMA_STREAM_END};
    if (code == LZMA_MEMLIMIT_ERROR) {
      done.outcome = must_be_unpacked("has a dictionary of 512 MiB or more", "tar -xf");
    } else if (code != LZMA_OK && code != LZMA_STREAM_END && code != LZMA_BUF_ERROR) {
      done.outcome = damaged("xz", "a check fails");
    }
    return done;
  }

  lzma_stream state_{};
};

class Lz4FrameDecoder final : public SteppingDecoder {
 public:
  using SteppingDecoder::SteppingDecoder;
  ~Lz4FrameDecoder() override { LZ4F_freeDecompressionContext(state_); }

 private:
  Step step(std::string_view in, std::span<char> out) override {
    if (state_ == nullptr && LZ4F_createDecompressionContext(&state_, LZ4F_VERSION) != 0) {
      return {.outcome = fail(ENOMEM)};
    }
    size_t taken = in.size(), given = out.size();
    const size_t code =
        LZ4F_decompress(state_, out.data(), &given, in.empty() ? "" : in.data(), &taken, nullptr);
    if (LZ4F_isError(code) != 0) return {.outcome = damaged("LZ4", LZ4F_getErrorName(code))};
    return Step{taken, given, code == 0};
  }

  LZ4F_dctx* state_ = nullptr;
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

std::unique_ptr<Stream> decode_stream(Codec codec, Stream& stored, Meter& meter,
                                      OnDamage on_damage) {
  switch (codec) {
    case Codec::kZlib:
    case Codec::kGzip:
      return std::make_unique<ZlibDecoder>(stored, meter, on_damage, codec == Codec::kGzip);
    case Codec::kBzip2:
      return std::make_unique<Bzip2Decoder>(stored, meter, on_damage);
    case Codec::kZstd:
      return std::make_unique<ZstdDecoder>(stored, meter, on_damage);
    case Codec::kXz:
      return std::make_unique<XzDecoder>(stored, meter, on_damage);
    case Codec::kLz4Frame:
      return std::make_unique<Lz4FrameDecoder>(stored, meter, on_damage);
    default:
      return std::make_unique<FramedDecoder>(stored, meter, codec);
  }
}

Result<std::string> to_utf8(std::string_view text, const char* charset) {
  const iconv_t converter = iconv_open("UTF-8", charset);
  if (reinterpret_cast<intptr_t>(converter) == -1) return fail_errno("convert from", charset);
  std::string converted(4 * text.size(), '\0');
  char* in = const_cast<char*>(text.data());
  char* out = converted.data();
  size_t in_left = text.size();
  size_t out_left = converted.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv(converter, nullptr, nullptr, &out, &out_left);  // some charsets hold a letter back
  iconv_close(converter);
  if (in_left > 0) return fail(EILSEQ, "it is not valid {}", charset);
  converted.resize(converted.size() - out_left);
  return converted;
}

}  // namespace packfs

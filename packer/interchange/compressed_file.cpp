#include "packer/interchange/compressed_file.h"

#include <algorithm>
#include <array>

#include "packer/interchange/codecs.h"
#include "packer/interchange/libarchive_reader.h"

namespace packfs {
namespace {

struct Signature {
  std::string_view start;
  std::optional<Codec> codec;  // or else libarchive reads it
};
constexpr std::array<Signature, 10> kSignatures{{{"\x1f\x8b", Codec::kGzip},
                                                 {"BZh", Codec::kBzip2},
                                                 {"\3757zXZ", Codec::kXz},
                                                 {"LZIP", Codec::kXz},
                                                 {{"]\0", 2}, Codec::kXz},  // lzma
                                                 {"\x28\xb5\x2f\xfd", Codec::kZstd},
                                                 {"\x50\x2a\x4d\x18", Codec::kZstd},  // pzstd
                                                 {"\x04\x22\x4d\x18", Codec::kLz4Frame},
                                                 {"\x02\x21\x4c\x18", {}},  // lz4 -l
                                                 {"\x1f\x9d", {}}}};        // compress

const Signature* signature_of(std::string_view start) {
  return std::ranges::find_if(kSignatures,
                              [&](const Signature& each) { return start.starts_with(each.start); });
}

class Uncompressed final : public Stream {
 public:
  Uncompressed(std::unique_ptr<Stream> stored, Meter& meter)
      : stored_(std::move(stored)), meter_(meter) {}

  Status open() {
    const std::string_view start = TRY(stored_->peek());
    if (const auto codec = signature_of(start)->codec) {
      decoded_ = decode_stream(*codec, *stored_, meter_, OnDamage::kGiveWhatCameBefore);
      return {};
    }
    archive* handle = reader_.emplace().get();
    const int added = start.starts_with('\x1f')
                          ? archive_read_support_filter_compress(handle)
                          : archive_read_append_filter(handle, ARCHIVE_FILTER_LZ4);
    // Anything less means that it would run a program.
    if (added != ARCHIVE_OK) return fail(ENOTSUP, "libarchive lacks a codec");
    archive_read_support_format_raw(handle);
    TRY(reader_->open(*stored_));
    if (TRY(reader_->next_entry()) == nullptr) return cut_short();
    return {};
  }

 private:
  Result<std::string_view> fill() override {
    if (decoded_) return decoded_->take(UINT64_MAX);
    const std::string_view bytes = TRY(reader_->read());
    TRY(meter_.count_given(bytes.size()));
    return bytes;
  }

  std::unique_ptr<Stream> stored_, decoded_;
  Meter& meter_;
  std::optional<LibarchiveReader> reader_;
};

}  // namespace

bool is_compressed_file(std::string_view start) { return signature_of(start) != kSignatures.end(); }

Result<std::unique_ptr<Stream>> uncompress_file(std::unique_ptr<Stream> stored, Meter& meter) {
  auto plain = std::make_unique<Uncompressed>(std::move(stored), meter);
  TRY(plain->open());
  return plain;
}

}  // namespace packfs

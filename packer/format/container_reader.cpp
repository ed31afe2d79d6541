#include "packer/format/container_reader.h"

#include <algorithm>
#include <future>

#include "base/compression.h"
#include "base/text.h"

namespace packfs {
namespace {

using container_format::Frame;

uint32_t frame_checksum(std::string_view frame) {
  if (frame.size() < 4) return 0;
  return static_cast<uint32_t>(Decoder(frame.substr(frame.size() - 4)).fixed(4));
}

}  // namespace

Result<ContainerReader> ContainerReader::open(std::shared_ptr<const Readable> object,
                                              const Container* record) {
  ContainerReader reader(std::move(object));
  const Status loaded = mending(*reader.object_, [&] { return reader.load_seek_table(record); });
  TRY(loaded.failed_with(kDamaged) ? reader.walk_frames() : loaded);
  reader.trusted_ = loaded && record != nullptr;
  return reader;
}

Failure ContainerReader::damaged(std::string_view what) const {
  return fail(kDamaged, "{} is damaged: {}", object_->name(), what);
}

void ContainerReader::add_frame(const Frame& frame) {
  frames_.push_back(frame);
  starts_.push_back(
      {starts_.back().stored + frame.stored_bytes, starts_.back().plain + frame.plain_bytes});
}

Status ContainerReader::load_seek_table(const Container* record) {
  constexpr uint64_t kFooter = container_format::kSeekFooterBytes;
  const uint64_t size = record != nullptr ? record->stored_bytes : TRY(object_->size());
  if (size < kFooter) return fail(kDamaged);
  const uint64_t table_bytes = container_format::seek_table_bytes(
      record != nullptr ? record->frames
                        : container_format::frames_in_footer(
                              TRY(object_->read_exactly(size - kFooter, kFooter))));
  if (table_bytes > size) return fail(kDamaged);
  const std::string table = TRY(object_->read_exactly(size - table_bytes, table_bytes));
  if (record != nullptr && checksum(table) != record->seek_table_hash) return fail(kDamaged);
  std::vector<Frame> frames = TRY(container_format::decode_seek_table(table));
  uint64_t total = table_bytes;
  for (const Frame& frame : frames) total += frame.stored_bytes;
  if (total != size) return fail(kDamaged);
  frames.pop_back();
  for (const Frame& frame : frames) add_frame(frame);
  return {};
}

// Stops at the first frame that does not decode: nothing tells how long its plain bytes were.
Status ContainerReader::walk_frames() {
  constexpr uint64_t kWindowBytes = 2 * container_format::kMaxFrameBytes;
  const uint64_t size = TRY(object_->size());
  for (size_t before = SIZE_MAX; frames_.size() != before;) {
    before = frames_.size();
    const uint64_t offset = starts_.back().stored;
    const std::string window = TRY(object_->read(offset, std::min(kWindowBytes, size - offset)));
    std::string_view rest = window;
    while (const size_t stored = frame_size(rest)) {
      const std::string_view frame = rest.substr(0, stored);
      const auto plain = decompress(frame, container_format::kMaxFrameBytes);
      if (!plain) return {};
      add_frame({static_cast<uint32_t>(stored), static_cast<uint32_t>(plain->size()),
                 frame_checksum(frame)});
      rest.remove_prefix(stored);
    }
  }
  return {};
}

Result<size_t> ContainerReader::frame_at(uint64_t plain_offset) const {
  const auto after = std::ranges::upper_bound(starts_, plain_offset, {}, &Start::plain);
  if (after == starts_.end()) return damaged("it is cut short");
  return static_cast<size_t>(after - starts_.begin()) - 1;
}

Result<std::string> ContainerReader::read_stored(size_t first, size_t until) const {
  return object_->read(starts_[first].stored, starts_[until].stored - starts_[first].stored);
}

Result<std::string> ContainerReader::decode_frame(Decoder& in, size_t index) const {
  const Frame& frame = frames_[index];
  const std::string_view bytes = in.bytes(frame.stored_bytes);
  Result<std::string> plain = decompress(bytes, frame.plain_bytes);
  if (plain && plain->size() == frame.plain_bytes && frame_checksum(bytes) == frame.checksum)
    return plain;
  return damaged(fmt::format("the frame at byte {} is bad", starts_[index].stored));
}

Result<std::vector<Result<std::string>>> ContainerReader::read_frames(size_t first,
                                                                      size_t until) const {
  for (bool mended = false;; mended = true) {
    const std::string stored = TRY(read_stored(first, until));
    std::vector<Result<std::string>> decoded;
    Decoder in(stored);
    for (size_t index = first; index < until; ++index) decoded.push_back(decode_frame(in, index));
    if (mended || std::ranges::all_of(decoded, [](auto& frame) { return frame.has_value(); }) ||
        !object_->mend())
      return decoded;
  }
}

Result<container_format::Manifest> ContainerReader::manifest() const {
  return mending(*object_, [&] { return read_manifest(); });
}

Result<container_format::Manifest> ContainerReader::read_manifest() const {
  const uint64_t start = starts_.back().stored;
  const uint64_t size = TRY(object_->size());
  const uint64_t length = 8 + Decoder(TRY(object_->read_exactly(start + 4, 4))).fixed(4);
  if (start + length > size) return damaged("its manifest is cut short");
  auto manifest = container_format::decode_manifest(TRY(object_->read_exactly(start, length)));
  if (manifest.failed_with(kDamaged)) return damaged("its manifest is bad");
  return manifest;
}

Status ContainerReader::verify_frames(size_t first, size_t end) const {
  // Few reads, for a remote store's sake, but not much that is decoded at a time.
  constexpr uint64_t kReadBytes = 4 * kMiB;
  for (size_t until = first; first < end; first = until) {
    while (until < end && starts_[until].stored - starts_[first].stored < kReadBytes) ++until;
    const std::string stored = TRY(read_stored(first, until));
    Decoder in(stored);
    for (size_t index = first; index < until; ++index) TRY(decode_frame(in, index));
  }
  return {};
}

Status ContainerReader::verify(unsigned threads) const {
  if (!trusted_) return damaged("its seek table is bad or cut off");
  std::vector<std::future<Status>> shares;
  for (size_t share = 0; share < threads; ++share) {
    shares.push_back(std::async(share == 0 ? std::launch::deferred : std::launch::async, [=, this] {
      return mending(*object_, [&] {
        return verify_frames(frames_.size() * share / threads,
                             frames_.size() * (share + 1) / threads);
      });
    }));
  }
  for (auto& share : shares) TRY(share.get());
  TRY(manifest());
  return {};
}

}  // namespace packfs

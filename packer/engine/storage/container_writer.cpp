#include "packer/engine/storage/container_writer.h"

#include "base/compression.h"
#include "base/text.h"

namespace packfs {
namespace {

// Large enough to be worth a thread's start.
constexpr uint64_t kBatchBytes = 2 * kMiB;

}  // namespace

ContainerWriter::ContainerWriter(std::unique_ptr<Upload> upload, uint64_t store_id,
                                 Compression compression)
    : upload_(std::move(upload)), compression_(compression), manifest_{.store_id = store_id} {}

Status ContainerWriter::begin_member(const TarHeader& header, uint64_t file_size) {
  if (member_bytes_left_ != 0) return fail(EINVAL, "a container member is shorter than declared");
  const std::string blocks = encode_tar_header(header);
  const uint64_t total = blocks.size() + header.size + tar_padding(header.size);
  if (frame_.size() + total > compression_.frame_bytes) TRY(end_frame());
  manifest_.members.push_back({total / kTarBlockBytes, file_size});
  member_bytes_left_ = header.size;
  return put(blocks);
}

void ContainerWriter::note_copy(container_format::Manifest::Copy copy) {
  copy.member = manifest_.members.size() - 1;
  (manifest_.copies ? *manifest_.copies : manifest_.copies.emplace()).push_back(copy);
}

Result<uint64_t> ContainerWriter::append(std::string_view bytes) {
  if (bytes.size() > member_bytes_left_) {
    return fail(EINVAL, "a container member is longer than declared");
  }
  const uint64_t offset = plain_bytes_;
  member_bytes_left_ -= bytes.size();
  TRY(put(bytes));
  if (member_bytes_left_ == 0) TRY(put(std::string(tar_padding(plain_bytes_), '\0')));
  return offset;
}

Status ContainerWriter::put(std::string_view bytes) {
  while (!bytes.empty()) {
    if (frame_.size() == compression_.frame_bytes) TRY(end_frame());
    if (frame_.empty()) frame_.reserve(compression_.frame_bytes);
    const std::string_view piece = bytes.substr(0, compression_.frame_bytes - frame_.size());
    frame_ += piece;
    plain_bytes_ += piece.size();
    bytes.remove_prefix(piece.size());
  }
  return {};
}

Status ContainerWriter::end_frame() {
  if (frame_.empty()) return {};
  batch_.push_back(std::exchange(frame_, {}));
  if (compression_.threads == 1) return compress_batch(0);
  if (batch_.size() * compression_.frame_bytes < kBatchBytes) return {};
  return compress_batch(compression_.threads);
}

Status ContainerWriter::compress_batch(size_t in_flight) {
  auto work = [batch = std::exchange(batch_, {}),
               level = compression_.level]() -> Result<Compressed> {
    Compressed done;
    for (const std::string& plain : batch) {
      const std::string frame = TRY(compress(plain, level));
      const uint64_t sum = Decoder(std::string_view(frame).substr(frame.size() - 4)).fixed(4);
      done.frames.push_back({static_cast<uint32_t>(frame.size()),
                             static_cast<uint32_t>(plain.size()), static_cast<uint32_t>(sum)});
      done.bytes += frame;
    }
    return done;
  };
  compressing_.push_back(
      std::async(in_flight == 0 ? std::launch::deferred : std::launch::async, std::move(work)));
  for (; compressing_.size() > in_flight; compressing_.pop_front()) {
    const Compressed done = TRY(compressing_.front().get());
    TRY(upload_->append(done.bytes));
    stored_bytes_ += done.bytes.size();
    for (const container_format::Frame& frame : done.frames) {
      frames_.push_back(frame);
      written_plain_bytes_ += frame.plain_bytes;
    }
  }
  return {};
}

uint64_t ContainerWriter::worst_size(uint64_t more_bytes) const {
  constexpr uint64_t kManifestBytesPerMember = 4;
  const uint64_t links = manifest_.copies ? manifest_.copies->size() : 0;
  const uint64_t unwritten = plain_bytes_ - written_plain_bytes_ + more_bytes + 4 * kKiB;
  return stored_bytes_ + unwritten + unwritten / 128 +
         container_format::seek_table_bytes(frames_.size()) +
         kManifestBytesPerMember * (manifest_.members.size() - links) +
         container_format::kMostManifestBytesForLink * links;
}

Result<bool> ContainerWriter::has_room(uint64_t member_bytes, uint64_t limit_bytes) {
  if (worst_size(member_bytes) > limit_bytes) TRY(compress_batch(0));
  return worst_size(member_bytes) <= limit_bytes;
}

Status ContainerWriter::finish(Container& record) {
  if (member_bytes_left_ != 0) return fail(EINVAL, "a container member is shorter than declared");
  TRY(put(std::string(2 * kTarBlockBytes, '\0')));
  TRY(end_frame());
  TRY(compress_batch(0));
  const std::string manifest = TRY(container_format::encode_manifest(manifest_));
  frames_.push_back(container_format::manifest_frame(manifest.size()));
  const std::string seek_table = container_format::encode_seek_table(frames_);
  TRY(upload_->append(manifest + seek_table));
  record.stored_bytes = stored_bytes_ + manifest.size() + seek_table.size();
  record.frames = frames_.size();
  record.seek_table_hash = checksum(seek_table);
  return upload_->finish();
}

}  // namespace packfs

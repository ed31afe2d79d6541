#include "packer/engine/commit/content_reader.h"

#include <algorithm>

#include "base/counters.h"
#include "base/exceptions.h"
#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kAlwaysWholeBytes = 128 * kKiB;
constexpr uint64_t kMostAheadBytes = 4 * kMiB;
constexpr uint64_t kBatchesAhead = 4;
constexpr uint64_t kSeekTablesBytes = 32 * kMiB;
constexpr uint64_t kMostOpenContainers = 256;
constexpr uint64_t kBytesPerFrameOfTable = 40;

}  // namespace

ContentReader::ContentReader(CommittedState& committed, uint64_t cache_bytes, bool decode_ahead)
    : store_(committed.store()),
      damage_(committed.damage()),
      ahead_bytes_(decode_ahead ? std::min(kMostAheadBytes, cache_bytes / 8) : 0),
      containers_(kSeekTablesBytes),
      frames_(cache_bytes) {
  if (decode_ahead) decoder_ = std::jthread([this](const auto& stop) { this->decode_ahead(stop); });
}

Result<std::string> ContentReader::read(const Sources& sources, std::span<const Extent> extents,
                                        uint64_t from, uint64_t until) {
  std::string out;
  out.reserve(until - from);
  const auto before = [&](const Extent& extent) { return extent.end() <= from; };
  for (auto whole = std::ranges::partition_point(extents, before);
       whole != extents.end() && whole->offset < until; ++whole) {
    const Extent extent = whole->clipped(from, until);
    out.resize(extent.offset - from);
    if (extent.content == kLostContent) {
      damage_.add(DamageNotes::kTree, "bytes of a file were lost to damage");
      return fail(kDamaged, "the bytes at offset {} were lost to damage", extent.offset);
    }
    TRY(extent.in_log() ? append_logged(*sources.log, extent, out)
                        : append_sealed(*sources.state, extent, out));
  }
  out.resize(until - from);
  return out;
}

Status ContentReader::noting(const Table& state, ContainerId id, const Status& outcome) {
  if (outcome.failed_with(kDamaged)) {
    damage_.add(container_format::object_name(TRY(load_container(state, id))),
                outcome.error().message);
  }
  return outcome;
}

Status ContentReader::append_logged(const LogReader& log, const Extent& extent, std::string& out) {
  const uint64_t position = extent.content & ~kInLog;
  Bytes data = frames_.find({0, position});
  if (!data) {
    auto read = log.read_data(position, extent.skip + extent.length);
    if (read.failed_with(kDamaged)) damage_.add(DamageNotes::kTree, read.error().message);
    data = std::make_shared<std::string>(TRY(std::move(read)));
    // The rest of it is likely to be asked for next.
    if (extent.length < data->size()) frames_.insert({0, position}, data, data->size() + 256);
  }
  if (extent.skip + extent.length > data->size())
    return fail(kDamaged, "a log record is too short");
  out.append(*data, extent.skip, extent.length);
  return {};
}

Status ContentReader::append_sealed(const Table& state, const Extent& extent, std::string& out) {
  const Content content = TRY(load_content(state, extent.content));
  if (extent.skip + extent.length > content.size) {
    return fail(kDamaged, "content {} is too short", extent.content);
  }
  const Reader reader = TRY(container(state, content.container));
  if (extent.length < content.size && content.size > kAlwaysWholeBytes && reader->trusted()) {
    return noting(
        state, content.container,
        append_stream(content.container, reader, content.offset + extent.skip, extent.length, out));
  }
  out.append(TRY(read(state, content)), extent.skip, extent.length);
  return {};
}

Result<std::string> ContentReader::read(const Table& state, const Content& content) {
  std::string bytes;
  if (content.size == 0) return bytes;
  bytes.reserve(content.size);
  const Reader reader = TRY(container(state, content.container));
  Status read = append_stream(content.container, reader, content.offset, content.size, bytes);
  if (read && checksum(bytes) != content.hash) {
    read = fail(kDamaged, "{} holds the wrong bytes at offset {}",
                container_format::object_name(TRY(load_container(state, content.container))),
                content.offset);
  }
  TRY(noting(state, content.container, read));
  return bytes;
}

Result<std::string> ContentReader::read_stream(const Table& state, ContainerId id, uint64_t offset,
                                               uint64_t length) {
  const Reader reader = TRY(container(state, id));
  if (!reader->trusted() || offset + length > reader->plain_start(reader->frame_count()))
    return fail(kDamaged, "container {} may not have these bytes", id);
  std::string bytes;
  TRY(noting(state, id, append_stream(id, reader, offset, length, bytes)));
  return bytes;
}

Result<ContentReader::Reader> ContentReader::container(const Table& state, ContainerId id) {
  if (Reader cached = containers_.find(id)) return cached;
  const Container record = TRY(load_container(state, id));
  const std::string name = container_format::object_name(record);
  const auto object = store_.open(name);
  if (object.failed_with(ENOENT)) TRY(noting(state, id, fail(kDamaged, "{} is missing", name)));
  const auto reader =
      std::make_shared<const ContainerReader>(TRY(ContainerReader::open(TRY(object), &record)));
  if (!reader->trusted()) damage_.add(name, name + " is damaged: its seek table is bad or cut off");
  containers_.insert(id, reader,
                     std::max(reader->frame_count() * kBytesPerFrameOfTable,
                              kSeekTablesBytes / kMostOpenContainers));
  return reader;
}

Status ContentReader::append_stream(ContainerId id, const Reader& reader, uint64_t offset,
                                    uint64_t length, std::string& out) {
  const uint64_t end = offset + length;
  const size_t last = TRY(reader->frame_at(end - 1));
  const size_t first = TRY(reader->frame_at(offset));
  for (size_t index = first; index <= last; ++index) {
    if (ahead_bytes_ > 0) look_ahead(id, reader, index);
    Bytes frame = find_frame(id, index);
    (frame ? counters.cache_hits : counters.cache_misses).add();
    if (!frame) frame = TRY(decode(id, *reader, index, last + 1));
    const uint64_t start = reader->plain_start(index);
    const uint64_t skip = std::max(offset, start) - start;
    out.append(*frame, skip, end - start - skip);
  }
  return {};
}

Result<ContentReader::Bytes> ContentReader::decode(ContainerId id, const ContainerReader& reader,
                                                   size_t first, size_t until) {
  size_t end = first + 1;
  while (end < until && !frames_.find({id, end})) ++end;
  auto decoded = TRY(reader.read_frames(first, end));
  Bytes wanted;
  for (size_t index = first; index < end; ++index) {
    if (!decoded[index - first]) continue;
    const auto frame = std::make_shared<const std::string>(std::move(*decoded[index - first]));
    frames_.insert({id, index}, frame, frame->size() + 256);
    if (index == first) wanted = frame;
  }
  if (!wanted) return fail(decoded.front().error());
  return wanted;
}

ContentReader::Bytes ContentReader::find_frame(ContainerId id, size_t index) {
  if (Bytes frame = frames_.find({id, index})) return frame;
  std::unique_lock lock(mutex_);
  // Not for long: the batch may wait for a network that this frame does not need.
  changed_.wait_for(lock, std::chrono::milliseconds(20), [&] {
    return id != decoding_.id || index < decoding_.first || index >= decoding_.until;
  });
  return frames_.find({id, index});
}

// Neighbouring files are neighbours in their container, so a reader that has just stepped from one
// frame to the next will want those that follow, whichever files they hold.
void ContentReader::look_ahead(ContainerId id, const Reader& reader, size_t frame) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(last_frame_, {id, frame}) != std::pair(id, frame - 1)) return;
  followed_ = reader;
  followed_frame_ = last_frame_;
  changed_.notify_all();
}

// A batch from the first frame that the reader lacks, if that is near enough.
ContentReader::Stretch ContentReader::next_to_decode(const ContainerReader& reader) {
  const auto frame_after = [&](size_t frame, uint64_t bytes) {
    const auto last = reader.frame_at(reader.plain_start(frame) + bytes);
    return last ? *last + 1 : reader.frame_count();
  };
  const auto [id, frame] = followed_frame_;
  const size_t far = frame_after(frame + 1, ahead_bytes_ - ahead_bytes_ / kBatchesAhead);
  for (size_t first = frame + 1; first < far; ++first) {
    if (!frames_.find({id, first}))
      return {id, first, frame_after(first, ahead_bytes_ / kBatchesAhead)};
  }
  return {};
}

void ContentReader::decode_ahead(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return followed_ != nullptr; })) {
    const Reader reader = std::exchange(followed_, nullptr);
    // A bounded number for each step of the reader, whatever is evicted.
    for (size_t count = 0; count < kBatchesAhead && followed_ == nullptr; ++count) {
      const Stretch batch = decoding_ = next_to_decode(*reader);
      if (batch.first == batch.until) break;
      lock.unlock();
      const bool decoded =
          catching([&] { return decode(batch.id, *reader, batch.first, batch.until); }).has_value();
      lock.lock();
      decoding_ = {};
      changed_.notify_all();
      if (!decoded) break;  // whoever needs that frame meets the error again
    }
  }
}

}  // namespace packfs

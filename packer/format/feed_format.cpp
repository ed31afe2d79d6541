#include "packer/format/feed_format.h"

#include <algorithm>
#include <array>

#include "base/compression.h"
#include "base/text.h"
#include "index/tree/path.h"

namespace packfs {
namespace {

// In place of an event's kind.
constexpr uint64_t kCreatedInLeaf = 4;

bool is_sound_path(std::string_view path) {
  return !path.starts_with('/') && std::ranges::all_of(split(path, '/'), is_name);
}

}  // namespace

const char* Event::kind_name() const {
  return std::array{"created", "modified", "renamed", "deleted"}.at(static_cast<size_t>(kind));
}

const char* Event::type_name() const {
  return std::array{"file", "directory", "symlink", "other"}.at(static_cast<size_t>(type));
}

Event::Type type_of(const Inode& inode) {
  if (inode.is_file()) return Event::Type::kFile;
  if (inode.is_directory()) return Event::Type::kDirectory;
  return S_ISLNK(inode.mode) ? Event::Type::kSymlink : Event::Type::kOther;
}

std::string feed_key(CommitNumber commit, uint64_t block) {
  return keys::numbered(keys::numbered(keys::kFeed, commit), block);
}

Result<std::string> encode_events(const std::vector<StoredEvent>& events) {
  std::string plain = encode(events.size());
  for (const StoredEvent& event : events) {
    if (std::holds_alternative<CreatedInLeaf>(event)) encode_to(plain, kCreatedInLeaf);
    std::visit([&](const auto& each) { encode_to(plain, each); }, event);
  }
  return compress(plain, 3);
}

Result<std::vector<StoredEvent>> decode_events(std::string_view block) {
  const std::string plain = TRY(decompress(block, 256 * kMiB));
  Decoder in(plain);
  std::vector<StoredEvent> events;
  for (uint64_t left = in.varint(); left > 0 && in.ok(); --left) {
    if (Decoder(in).varint() == kCreatedInLeaf) {
      in.varint();
      auto& created = events.emplace_back().emplace<CreatedInLeaf>();
      decode_from(in, created);
      if (!is_sound_path(created.directory) || created.first > kMaxLeafFiles ||
          created.count > kMaxLeafFiles)
        in.reject();
      continue;
    }
    auto& event = std::get<Event>(events.emplace_back());
    decode_from(in, event);
    if (event.kind > Event::Kind::kDeleted || event.type > Event::Type::kOther ||
        !is_sound_path(event.path) || !is_sound_path(event.from)) {
      in.reject();
    }
  }
  if (!in.finished()) return fail(kDamaged, "an event of the feed is malformed");
  return events;
}

Status EventBlocks::add(Event event) {
  const size_t bytes = event.path.size() + event.from.size();
  return push(std::move(event), bytes);
}

Status EventBlocks::add(std::string_view directory, LeafId leaf, uint64_t index) {
  auto* last = events_.empty() ? nullptr : std::get_if<CreatedInLeaf>(&events_.back());
  if (last == nullptr || last->leaf != leaf || last->first + last->count != index)
    return push(CreatedInLeaf{std::string(directory), leaf, index, 1},
                directory.size() + sizeof leaf);
  ++last->count;
  return {};
}

Status EventBlocks::push(StoredEvent event, size_t bytes) {
  constexpr size_t kBlockBytes = 64 * kKiB;
  // Long paths mostly repeat each other, which compresses only within a block.
  constexpr size_t kFewestEvents = 256;
  bytes_ += bytes;
  events_.push_back(std::move(event));
  return bytes_ < kBlockBytes || events_.size() < kFewestEvents ? Status() : end_block();
}

Status EventBlocks::end_block() {
  if (!events_.empty()) blocks_.push_back(TRY(encode_events(std::exchange(events_, {}))));
  bytes_ = 0;
  return {};
}

Result<std::vector<std::string>> EventBlocks::finish() {
  TRY(end_block());
  return std::move(blocks_);
}

}  // namespace packfs

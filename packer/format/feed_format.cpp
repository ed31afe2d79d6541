#include "packer/format/feed_format.h"

#include <algorithm>

#include "base/compression.h"
#include "base/text.h"
#include "index/tree/path.h"

namespace packfs {

Event::Type type_of(const Inode& inode) {
  if (inode.is_file()) return Event::Type::kFile;
  if (inode.is_directory()) return Event::Type::kDirectory;
  return S_ISLNK(inode.mode) ? Event::Type::kSymlink : Event::Type::kOther;
}

std::string feed_key(CommitNumber commit, uint64_t block) {
  return keys::numbered(keys::numbered(keys::kFeed, commit), block);
}

Result<std::string> encode_events(const std::vector<Event>& events) {
  return compress(encode(events), 3);
}

Result<std::vector<Event>> decode_events(std::string_view block) {
  auto events = TRY(decode<std::vector<Event>>(TRY(decompress(block, 256 * kMiB))));
  const auto is_path = [](std::string_view path) {
    return !path.starts_with('/') && std::ranges::all_of(split(path, '/'), is_name);
  };
  for (const Event& event : events) {
    if (event.kind > Event::Kind::kDeleted || event.type > Event::Type::kOther ||
        !is_path(event.path) || !is_path(event.from)) {
      return fail(kDamaged, "an event of the feed is malformed");
    }
  }
  return events;
}

Status EventBlocks::add(Event event) {
  constexpr size_t kBlockBytes = 64 * kKiB;
  // Long paths mostly repeat each other, which compresses only within a block.
  constexpr size_t kFewestEvents = 256;
  bytes_ += event.path.size() + event.from.size();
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

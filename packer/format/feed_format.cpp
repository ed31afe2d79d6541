#include "packer/format/feed_format.h"

#include "base/compression.h"
#include "base/text.h"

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
  return decode<std::vector<Event>>(TRY(decompress(block, 256 * kMiB)));
}

}  // namespace packfs

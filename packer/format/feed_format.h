#pragma once

// The change feed as commits store it: compressed blocks of events (docs/store-format.md).

#include <string>
#include <variant>
#include <vector>

#include "index/tree/keys.h"
#include "packer/format/leaf_format.h"

namespace packfs {

// An event is about one path and never about what lies below it. Applied in order, the events of a
// commit turn the tree before it into the tree after it.
struct Event {
  enum class Kind : uint8_t { kCreated, kModified, kRenamed, kDeleted };
  enum class Type : uint8_t { kFile, kDirectory, kSymlink, kOther };

  Kind kind = Kind::kCreated;
  Type type = Type::kFile;
  std::string path;
  std::string from;  // of a rename, which replaces what is at `path`

  PACKFS_FIELDS(kind, type, path, from)
  bool operator==(const Event&) const = default;

  // As users are told them.
  const char* kind_name() const;
  const char* type_name() const;
};

// Stands for the creation of consecutive files of a leaf, so that their names are stored only once.
struct CreatedInLeaf {
  std::string directory;
  LeafId leaf = 0;
  uint64_t first = 0;
  uint64_t count = 0;
  PACKFS_FIELDS(directory, leaf, first, count)
};

using StoredEvent = std::variant<Event, CreatedInLeaf>;

// What a commit did to the tree. With the trees before and after it, that is enough to work out its
// events, so it is stored in their place where they would take long: see feed_writer.h.
struct TreeChanges {
  std::vector<Link> entries;   // made, removed or changed
  std::vector<Ino> modified;   // rising, as is the next
  std::vector<Ino> rearrived;  // with a new arrival time and no other difference
  PACKFS_FIELDS(entries, modified, rearrived)
};

// The only block of a commit whose events are not worked out yet.
inline constexpr std::string_view kDeferredEvents = "deferred";

Event::Type type_of(const Inode& inode);

std::string feed_key(CommitNumber commit, uint64_t block);
Result<std::string> encode_events(const std::vector<StoredEvent>& events);
// A path that could lead out of the tree is damage.
Result<std::vector<StoredEvent>> decode_events(std::string_view block);

// Encodes events as they come, a block at a time.
class EventBlocks {
 public:
  Status add(Event event);
  // The creation of one file in a leaf.
  Status add(std::string_view directory, LeafId leaf, uint64_t index);
  Result<std::vector<std::string>> finish();

 private:
  Status push(StoredEvent event, size_t bytes);
  Status end_block();

  std::vector<std::string> blocks_;
  std::vector<StoredEvent> events_;
  size_t bytes_ = 0;
};

}  // namespace packfs

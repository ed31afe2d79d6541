#pragma once

// The change feed as commits store it: compressed blocks of events (docs/format.md).

#include <string>
#include <vector>

#include "index/tree/keys.h"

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
};

Event::Type type_of(const Inode& inode);

std::string feed_key(CommitNumber commit, uint64_t block);
Result<std::string> encode_events(const std::vector<Event>& events);
Result<std::vector<Event>> decode_events(std::string_view block);

}  // namespace packfs

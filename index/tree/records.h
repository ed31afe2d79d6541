#pragma once

// The records of the tree. Each is stored behind the number of the commit that made it.

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "base/clock.h"
#include "base/coding.h"

namespace packfs {

using Ino = uint64_t;     // never reused
using Cookie = uint64_t;  // an entry's lasting place in its directory's listing
using ContentId = uint64_t;
using CommitNumber = uint64_t;

inline constexpr Ino kRootIno = 1;
// Stands in a listing for files whose records are damaged. It can be neither read nor changed.
inline constexpr Ino kUnreadableIno = 4;
// Numbers below this are for those two, "." and "..", and the reserved directory.
inline constexpr uint64_t kFirstId = 16;
inline constexpr size_t kMaxNameBytes = 255;
inline constexpr uint64_t kMaxFileBytes = INT64_MAX;
// The one name that cannot be made, and only in the root.
inline constexpr std::string_view kReservedName = ".packfs";

inline constexpr ContentId kNoContent = 0;
// Stands for bytes that were damaged before they were sealed. Reading it fails.
inline constexpr ContentId kLostContent = 1;
inline constexpr ContentId kFirstContent = 2;
// Set in the id of a content that is still in the log; the other bits are its position there.
inline constexpr ContentId kInLog = uint64_t{1} << 62;

// `length` bytes of a file at `offset`, which are those of `content` after its first `skip`.
struct Extent {
  uint64_t offset = 0;
  uint64_t length = 0;
  ContentId content = kNoContent;
  uint64_t skip = 0;

  PACKFS_FIELDS(offset, length, content, skip)
  bool operator==(const Extent&) const = default;

  uint64_t end() const { return offset + length; }
  bool in_log() const { return (content & kInLog) != 0; }
  bool sealed() const { return content >= kFirstContent && !in_log(); }
  // The part within [from, until), which must overlap it.
  Extent clipped(uint64_t from, uint64_t until) const;
};

// The way back from an inode to one of its entries.
struct Link {
  Ino parent = 0;
  Cookie cookie = 0;

  PACKFS_FIELDS(parent, cookie)
  auto operator<=>(const Link&) const = default;
};

struct Inode {
  Ino ino = 0;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t links = 0;  // 0 for an orphan
  uint64_t size = 0;   // of a directory: its entries
  uint64_t allocated = 0;
  uint64_t device = 0;
  Time atime, mtime, ctime;
  int64_t arrived_seconds = 0;  // when it last got bytes or a name; cannot be set
  // One link and the extent at offset 0 live here, so that a small file needs no other record.
  // Whatever has no bytes gets an empty head at sealing, which names its container member.
  Link link;
  Extent head;
  uint64_t tail_extents = 0;
  uint64_t xattr_bytes = 0;
  std::string target;  // of a symbolic link

  bool is_directory() const { return S_ISDIR(mode); }
  bool is_file() const { return S_ISREG(mode); }
};

struct Entry {
  Cookie cookie = 0;
  Ino ino = 0;
  std::string name;
};

struct Totals {
  uint64_t next_id = kFirstId;  // inode numbers and cookies share one counter
  uint64_t files = 0;           // everything but directories
  uint64_t directories = 0;
  uint64_t logical_bytes = 0;

  PACKFS_FIELDS(next_id, files, directories, logical_bytes)
  bool operator==(const Totals&) const = default;
};

// Numbers that are usually equal or close are stored as differences, which compress to nothing.
std::string encode_inode(const Inode& inode);
Result<Inode> decode_inode(Ino ino, std::string_view body);
// The record under a cookie holds the name; the record under a name holds the cookie.
std::string encode_entry(const Entry& entry);
Result<Entry> decode_entry(Cookie cookie, std::string_view body);
std::string encode_name(const Entry& entry);
Result<Entry> decode_name(std::string_view name, std::string_view body);

struct Stamped {
  CommitNumber born = 0;
  std::string_view body;
};
std::string stamp(CommitNumber born, std::string_view body);
Stamped unstamp(std::string_view value);

}  // namespace packfs

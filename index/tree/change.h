#pragma once

// What can happen to the tree. Applying a change depends on nothing but the tree and the change's
// time, so replaying the log gives the same tree again. Permissions are the kernel's job.

#include <optional>
#include <variant>

#include "index/table/overlay.h"
#include "index/tree/records.h"

namespace packfs {
namespace change {

struct Create {
  Ino parent = 0;
  std::string name;
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t umask = 0;
  uint64_t device = 0;
  std::string target;
  bool inherit = true;  // the parent's default ACL and set-group-id
  Ino ino = 0;          // chosen when first applied

  PACKFS_FIELDS(parent, name, mode, uid, gid, umask, device, target, inherit, ino)
};

struct HardLink {
  Ino ino = 0;
  Ino parent = 0;
  std::string name;

  PACKFS_FIELDS(ino, parent, name)
};

// An inode that loses its last name stays, as an orphan, until it is reclaimed.
struct Remove {
  Ino parent = 0;
  std::string name;
  bool directory = false;

  PACKFS_FIELDS(parent, name, directory)
};

struct Rename {
  enum class Mode : uint8_t { kReplace, kNoReplace, kExchange };

  Ino parent = 0;
  std::string name;
  Ino new_parent = 0;
  std::string new_name;
  Mode mode = Mode::kReplace;

  PACKFS_FIELDS(parent, name, new_parent, new_name, mode)
};

struct SetAttributes {
  Ino ino = 0;
  std::optional<uint32_t> mode, uid, gid;
  std::optional<uint64_t> size;
  std::optional<Time> atime, mtime;

  PACKFS_FIELDS(ino, mode, uid, gid, size, atime, mtime)
};

// An extent with no content punches a hole, and does not make the file longer.
struct Write {
  Ino ino = 0;
  Extent extent;

  PACKFS_FIELDS(ino, extent)
};

struct SetXattr {
  enum class Mode : uint8_t { kAny, kMustBeNew, kMustExist };

  Ino ino = 0;
  std::string name;
  std::optional<std::string> value;  // none removes it
  Mode mode = Mode::kAny;
  bool clear_setgid = false;  // an ACL set by a caller outside the file's group does that

  PACKFS_FIELDS(ino, name, value, mode, clear_setgid)
};

struct Reclaim {
  Ino ino = 0;

  PACKFS_FIELDS(ino)
};

// Gives a name to an orphan that is a regular file, as O_TMPFILE needs. Not in format 1.
struct Adopt : HardLink {};

}  // namespace change

// The order is stored.
using Change = std::variant<change::Create, change::HardLink, change::Remove, change::Rename,
                            change::SetAttributes, change::Write, change::SetXattr, change::Reclaim,
                            change::Adopt>;

// Changes that happen together or not at all.
struct Transaction {
  Time time;
  std::vector<Change> changes;

  PACKFS_FIELDS(time, changes)
};

inline constexpr uint32_t kMaxHardLinks = 65000;
// All names and values of one inode's xattrs together.
inline constexpr uint64_t kMaxXattrBytes = uint64_t{1} << 20;

// Validates a change and writes its effect. Returns the inode that it made, changed or unlinked
// (by a rename: the one replaced, else the one moved). Fails with the errno that POSIX gives;
// discard the overlay then.
Result<Inode> apply_change(Overlay& overlay, Time time, Change& change);

// Writes an empty tree.
void make_root(Overlay& overlay, Time time, uint32_t uid, uint32_t gid);

}  // namespace packfs

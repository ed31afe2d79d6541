#pragma once

// How trees pass between packfs and other formats: as a sequence of items, each with its bytes.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace packfs {

// A file, directory, link or special file.
struct Item {
  // Relative, with no empty name, no NUL, and no "." or "..". The top itself is "".
  std::string path;
  uint32_t mode = 0;  // with the type
  uint32_t uid = 0;
  uint32_t gid = 0;
  Time atime, mtime;
  uint64_t size = 0;  // of a file; a source that learns it only by reading gives 0
  uint64_t device = 0;
  std::string target;                         // of a symbolic link
  std::optional<std::string> link_to;         // makes it a further name of that earlier item
  std::map<std::string, std::string> xattrs;  // ACLs too, in Linux's form (index/acl.h)
  bool unlisted = false;                      // a directory whose entries the source passes over
  // If not empty, why a source cannot give this item. Only `path` is set then, and may be anything.
  std::string problem;
};

// Bytes of a file. What no piece covers is a hole.
struct Piece {
  uint64_t offset = 0;
  std::string_view bytes;
};

// Parents may be missing or come late, and a name may come again. Not thread-safe.
class Source {
 public:
  // In any unit that grows evenly with the work. A total of 0 is unknown.
  struct Position {
    uint64_t done = 0;
    uint64_t total = 0;
  };

  virtual ~Source() = default;

  // Passes over what is left of the current item. Nothing at the end; a failure ends it all.
  virtual Result<std::optional<Item>> next() = 0;
  // The next piece of the current file, at most 4 MiB, after the last and valid until the next
  // call. At the end, an empty one whose offset is the file's size. A failure costs this item only.
  virtual Result<Piece> read() = 0;
  virtual Position position() const = 0;
  // Says that the current item was not taken, so that no later one should be a link to it.
  virtual void decline() {}
  // The directories met so far that it has and gives no item for, as they are the store itself.
  virtual std::vector<std::string> shunned() const { return {}; }
};

// A tree of loose files, which can be emptied as it is read.
class RemovableSource : public Source {
 public:
  struct Removal {
    std::string path;
    std::string failure;
  };

  // Deletes the current item, which is no directory, unless it has changed since it was found or is
  // open for writing. It may only start to, and fail later.
  virtual Status remove() = 0;
  // Lets the current item, a directory, go if `remove` leaves it empty. The top stays.
  virtual void let_go() = 0;
  // Those that have failed later, since the last call. With `wait`, none is under way afterwards.
  virtual std::vector<Removal> failed_removals(bool /*wait*/) { return {}; }
};

}  // namespace packfs

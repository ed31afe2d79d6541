#pragma once

// Loose files that others keep below a URL on S3 or HDFS. The URL and the credentials are those of
// connect.h, and so are the rules for errors.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "packer/objects/remote/connect.h"

namespace packfs {

// What a listing says of one name.
struct RemoteEntry {
  enum class Kind : uint8_t {
    kFile,
    kFolder,  // a directory of HDFS
    kPrefix,  // what some keys of S3 start with; it has the mtime of the first
    kMarker,  // an empty object of S3 whose key is this path and a slash
  };
  // S3 has none of this.
  struct Rights {
    uint32_t mode = 0;  // without the type
    std::string owner, group;
  };

  std::string path;  // below the URL, whose own is ""
  Kind kind = Kind::kFile;
  uint64_t size = 0;
  uint64_t blocks = 0;  // that a NameNode keeps track of
  Time atime, mtime;
  std::optional<Rights> rights;
  std::string version;  // an ETag, or the number of an inode
  // If not empty, why this cannot be a file of a tree, as with the key "a//b". Its path may then be
  // anything, and it must be neither read nor removed.
  std::string problem;
};

struct RemotePage {
  std::vector<RemoteEntry> entries;  // may be none, even if more follow
  std::string next;                  // the cursor for the next page; "" after the last
};

// A share of a tree: the files whose paths, in the order of their bytes, come after `after` and not
// after `until`. An empty bound is none.
struct PathRange {
  std::string after, until;

  bool has(std::string_view path) const {
    return (after.empty() || path > after) && (until.empty() || path <= until);
  }
  // Shares that meet in a folder all reach into it. So does the one in which an empty folder falls.
  bool reaches_into(const std::string& folder) const {
    return after < folder + static_cast<char>('/' + 1) && (until.empty() || folder + '/' <= until);
  }
};

// Its listings leave out what is beyond its range. Thread-safe.
class RemoteTree {
 public:
  virtual ~RemoteTree() = default;

  // Never a kMarker. Fails with ENOENT if there is nothing.
  virtual Result<RemoteEntry> examine(const std::string& path) = 0;
  // What lies directly in a kFolder, or all that is below a kPrefix. The first page has the cursor
  // "", and files may be removed between pages. Of the keys "a" and "a/b", "a" gets a problem.
  virtual Result<RemotePage> list(const std::string& folder, const std::string& cursor) = 0;
  // For sizing a tree up: only what lies directly in a kPrefix too, with a kPrefix for the rest. It
  // may miss a problem.
  virtual Result<RemotePage> list_level(const std::string& folder, const std::string& cursor) {
    return list(folder, cursor);
  }
  // The range is not empty, and lies within the listed size. It fails rather than give bytes of
  // another version.
  virtual Result<std::string> read(const RemoteEntry& file, uint64_t offset, size_t count) = 0;
  // Removes a file, or a kFolder that is empty. Fails if it is not what was listed, or is open for
  // writing.
  virtual Status remove(const RemoteEntry& entry) = 0;
};

// Contacts nothing and starts no thread.
Result<std::unique_ptr<RemoteTree>> connect_to_tree(const std::string& url,
                                                    const RemoteOptions& options, PathRange range);

}  // namespace packfs

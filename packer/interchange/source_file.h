#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/descriptor.h"
#include "packer/interchange/item.h"

namespace packfs {

// A name in a directory, with its type as readdir gives it.
struct ListedName {
  unsigned char type = 0;
  std::string name;
};

// A file, directory, link or special file of a directory tree, as it was when it was examined.
// Messages of failures call it "it".
class SourceFile {
 public:
  // The most that read_ahead holds in memory.
  static constexpr uint64_t kSmallBytes = 64 * 1024;

  // A directory is always opened.
  enum class Depth : uint8_t { kNames, kAttributes, kOpen };

  // Follows no symbolic link.
  static Result<SourceFile> examine(int parent, const ListedName& name, Depth depth);
  // The top of a tree, which may be reached through a link. Its messages name the path.
  static Result<SourceFile> examine_top(const std::string& path, bool names_only);

  const struct stat& status() const { return status_; }
  // Can be called once.
  Item take_item(std::string path);
  // Opens a regular file that is not open and not in memory. It must be as it was examined.
  Status open(int parent, const std::string& name);
  bool is_open() const { return static_cast<bool>(file_); }
  Descriptor take_descriptor() { return std::move(file_); }
  uint64_t bytes_held() const;

  // As Source::read. The piece may lie in `buffer`. If the file has changed, the last one fails.
  Result<Piece> read(std::string& buffer);
  // Reads a small file without holes into memory and closes it. Of any other, asks the kernel to
  // fetch the start. After a failure the file is of no more use.
  Status read_ahead();

  // Whether that name is still this file, unchanged.
  Status check_unchanged(int parent, const std::string& name) const;

 private:
  Status check_unchanged(const struct stat& now) const;
  Status read_xattrs(const std::string& path_if_closed);
  void find_data();
  uint64_t size() const { return status_.st_size; }

  struct stat status_ {};
  std::string target_;
  decltype(Item::xattrs) xattrs_;
  Descriptor file_;
  std::optional<std::string> whole_;
  uint64_t offset_ = 0;
  uint64_t data_end_ = 0;
};

}  // namespace packfs

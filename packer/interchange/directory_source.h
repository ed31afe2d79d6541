#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include <functional>
#include <memory>
#include <vector>

#include "base/descriptor.h"
#include "packer/interchange/item.h"

namespace packfs {

struct WalkOptions {
  // What it rejects is neither opened nor entered.
  std::function<bool(const std::string& path, bool is_directory)> accepts;
  bool one_file_system = false;
  // Directories to pass over wherever they turn up, by device and inode.
  std::vector<std::pair<dev_t, ino_t>> shunned;
  bool names_only = false;  // opens no file and gives no xattrs
};

// Walks a directory without following a symbolic link or changing anything: each directory, then
// its files by name, then its subdirectories. Memory grows only with the hard links whose other
// names have not come yet. A file that changes while it is read fails at its last piece.
class DirectorySource final : public Source {
 public:
  static Result<std::unique_ptr<DirectorySource>> open(const std::string& path,
                                                       WalkOptions options);

  Result<std::optional<Item>> next() override;
  Result<Piece> read() override;
  // In items. The total is unknown.
  Position position() const override { return {items_, 0}; }
  void decline() override;

  // Of the current item, as it was found.
  const struct stat& status() const { return status_; }

  // Deletes the current item, which is no directory, unless it has changed since it was found or is
  // open for writing. A directory that this leaves empty goes too when the walk leaves it, if
  // let_go was called for it; the top stays.
  Status remove();
  void let_go() { levels_.back().may_go = true; }

 private:
  struct Name {
    unsigned char type;
    std::string name;
  };
  struct Level {
    std::unique_ptr<DIR, int (*)(DIR*)> stream;
    std::string path;
    std::vector<Name> names;  // the next comes last
    bool listed = false;
    bool may_go = false;
    bool lost_entry = false;
  };
  struct Linked {
    using Likeness = std::tuple<uint32_t, uint64_t, Time>;  // mode, size and mtime

    std::string path;
    nlink_t names_left;
    Likeness likeness;
  };

  explicit DirectorySource(WalkOptions options) : options_(std::move(options)) {}

  static Status list_more(Level& level);
  void leave();
  // Gives nothing for what is passed over.
  Result<std::optional<Item>> examine(int parent, const Name& name, const std::string& path);
  Result<std::optional<Item>> enter(Descriptor directory, const std::string& path);
  Item describe(const std::string& path) const;
  Status check_unchanged(const struct stat& now) const;

  const WalkOptions options_;
  std::optional<Item> top_;
  dev_t top_device_ = 0;
  std::vector<Level> levels_;
  std::map<std::pair<dev_t, ino_t>, Linked> linked_;
  uint64_t items_ = 0;

  std::string name_;
  struct stat status_ {};
  bool first_of_links_ = false;
  Descriptor file_;
  uint64_t offset_ = 0;
  uint64_t data_end_ = 0;
  std::string buffer_;
};

}  // namespace packfs

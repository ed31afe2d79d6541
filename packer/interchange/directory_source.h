#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <tuple>

#include "packer/interchange/item.h"
#include "packer/interchange/look_ahead.h"
#include "packer/interchange/walk_step.h"

namespace packfs {

// Walks a directory without following a symbolic link or changing anything: each directory, then
// its files by name, then its subdirectories, however many jobs there are. Memory grows only with
// the hard links whose other names have not come yet. A file that changes while it is read fails at
// its last piece.
class DirectorySource final : public RemovableSource {
 public:
  static Result<std::unique_ptr<DirectorySource>> open(const std::string& path,
                                                       WalkOptions options);

  Result<std::optional<Item>> next() override;
  Result<Piece> read() override;
  // In items. The total is unknown.
  Position position() const override { return {items_, 0}; }
  void decline() override;
  std::vector<std::string> shunned() const override { return shunned_; }

  // Of the current item, as it was found.
  const struct stat& status() const { return file_.status(); }

  // These need WalkOptions::removes.
  Status remove() override;
  void let_go() override { step_.entered->may_go = true; }

 private:
  struct Linked {
    using Attributes = std::tuple<uint32_t, uint64_t, Time>;  // mode, size and mtime

    std::string path;
    nlink_t names_left;
    Attributes attributes;
  };

  explicit DirectorySource(WalkOptions options) : options_(std::move(options)) {}

  Status list_more();
  void leave();
  // These make the step's next name the current item. A directory may be passed over.
  Result<std::optional<Item>> take_directory();
  Result<std::optional<Item>> take_file();
  Result<SourceFile> examine_now();
  void note_links(Item& item);
  const ListedName& name() const { return step_.names[names_taken_ - 1]; }
  std::string path() const;

  const WalkOptions options_;
  LookAhead ahead_{options_};
  std::optional<Item> top_;
  WalkStep step_;
  size_t names_taken_ = 0;  // of the step
  std::map<std::pair<dev_t, ino_t>, Linked> linked_;
  std::vector<std::string> shunned_;
  uint64_t items_ = 0;
  uint64_t files_since_read_ = 0;

  SourceFile file_;
  bool first_of_links_ = false;
  std::string buffer_;
};

}  // namespace packfs

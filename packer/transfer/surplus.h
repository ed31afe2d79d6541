#pragma once

#include "index/tree/path_finder.h"
#include "packer/history/path_filter.h"
#include "packer/transfer/import_committer.h"

namespace packfs {

struct MirrorOptions {
  PathFilter filter;  // the source's; what that leaves out is not deleted
  bool allows_empty = false;
  // Then a failure does not tell which files it has cost.
  bool is_archive = false;
};

// Stands before a source, and finds what the tree has below `into` that the source lacks. It spares
// what the filter leaves out, all below whatever has failed or was skipped or shunned, and what was
// made after it began.
class Surplus final : public Source {
 public:
  Surplus(Volume& volume, Source& source, std::string into, MirrorOptions options)
      : volume_(volume), source_(source), into_(std::move(into)), options_(std::move(options)) {}

  Result<std::optional<Item>> next() override;
  Result<Piece> read() override { return source_.read(); }
  Position position() const override { return source_.position(); }
  void decline() override;

  // The import must complain through this.
  Complaint sparing(const Complaint& complain);

  // These two are for when the source has ended.

  // Fails if too much may go. A disk that is not mounted looks like a source with no files.
  Status check_source_is_whole() const;
  // A directory comes after all that it held.
  using Visitor = std::function<Status(const std::string& path, Ino parent, const Inode&)>;
  Status find(const Table& table, const Visitor& visit) const;

 private:
  // Returns the tree's directory at that path, or 0.
  Result<Ino> note(const std::string& path_in_source, bool with_all_below);

  Volume& volume_;
  Source& source_;
  const std::string into_;
  const MirrorOptions options_;

  Lookup lookup_;
  uint64_t first_new_id_ = 0;
  bool has_files_ = false;
  bool has_problems_ = false;
  Ino last_directory_ = 0;  // what `note` said of the last item
  InodeSet directories_, spared_directories_;
  InodeSet cookies_;  // of all else, since a file may keep one name and lose another
};

}  // namespace packfs

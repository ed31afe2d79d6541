#pragma once

#include "index/tree/path_finder.h"
#include "packer/transfer/import_committer.h"
#include "packer/transfer/known_damage.h"

namespace packfs {

// The bytes of a file that have been read and not packed.
struct ReadBytes {
  std::vector<std::pair<uint64_t, std::string>> runs;  // by offset, with holes between
  uint64_t weight = 0;
  bool complete = true;
};

struct Incoming {
  Arrival arrival;
  ReadBytes body;
  std::optional<Inode> present;  // what has its name in the tree
};

// Goes through a source, and passes on what the tree lacks. It counts the rest in the report, and
// complains of what fails. Not thread-safe.
class Sifter {
 public:
  Sifter(Volume& volume, Source& source, const ImportOptions& options, const Complaint& complain,
         ImportReport& report)
      : volume_(volume), source_(source), options_(options), complain_(complain), report_(report) {}

  Status run(const std::function<Status(Incoming)>& take,
             const std::function<Status()>& after_each);

  // Reads on until the body is as large as a member may be. If it cannot, the item has failed.
  bool fill(Incoming& incoming);

  // The inodes that stand for an item of the source.
  InodeSet& taken() { return taken_; }
  Status note_failure(const std::string& path, const std::string& cause);
  Status tell(const Progress& progress, std::string_view stage) const {
    return progress(stage, seen_bytes_, expected_total(source_, seen_bytes_));
  }

 private:
  Status sift(Incoming incoming, const std::function<Status(Incoming)>& take);
  Result<bool> is_wanted(Incoming& incoming, const Inode& present);
  Result<bool> has_same_bytes(Incoming& incoming, const Inode& present);

  Volume& volume_;
  Source& source_;
  const ImportOptions& options_;
  const Complaint& complain_;
  ImportReport& report_;
  const uint64_t most_body_bytes_ = largest_new_member(volume_.settings());
  const KnownDamage damage_{volume_};

  Lookup lookup_;
  std::optional<Error> unreadable_;  // why the current item fails
  uint64_t seen_bytes_ = 0;
  InodeSet taken_;
  // What is about to be replaced says nothing of a name that comes again.
  InodeSet superseded_;
};

}  // namespace packfs

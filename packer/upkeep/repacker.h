#pragma once

#include <set>

#include "index/tree/path_finder.h"
#include "index/tree/tree.h"
#include "packer/engine/writable_volume.h"
#include "packer/format/member_reader.h"

namespace packfs {

struct Damage {
  std::string path;  // empty if no file is affected
  std::string cause;
};

struct RepackReport {
  uint64_t moved_bytes = 0;  // of file data
  uint64_t written_bytes = 0;
  uint64_t written_containers = 0;
  // What could not be read stays where it is, and so does its container.
  std::vector<Damage> damage;
  std::set<ContainerId> damaged_containers;
};

// What the kinds of repacking share: it copies out of one state into new containers, and commits
// each as it ends. Whatever has changed or died since that state is left alone. The caller holds
// the maintenance lock. After a failure, destroy it.
class Repacker {
 public:
  Repacker(WritableVolume& volume, const Compression& compression, bool archive,
           int64_t newest_seconds, const Progress& progress, RepackReport& report);

  const State& state() const { return *state_; }
  const Tree& tree() const { return tree_; }
  PathFinder& paths() { return paths_; }
  Partitions& partitions() { return partitions_; }
  const Settings& settings() const { return settings_; }

  // Announces bytes to come, for even filling and for progress.
  void expect(std::string_view directory, uint64_t bytes);
  // Ends the announcements. `bytes_per_weight` says how well the data compressed before.
  void begin(double bytes_per_weight);

  // Whether `extents` are whole contents that make up the file end to end, and nobody else's.
  Result<bool> is_tidy(const Inode& inode, std::span<const Extent> extents) const;
  // Whether new contents may replace the file's: not while a snapshot would keep the old ones too.
  bool may_fold(Ino ino) const { return ino >= first_unsnapshotted_; }
  Status load_snapshots();

  // A file as one member, with its hard links. A tidy one keeps its contents; any other must be
  // dense, and gets new ones. Returns false, having written nothing, if it is damaged, or must
  // be in parts to share its bytes.
  Result<bool> add_file(const std::string& path, const Inode& inode,
                        std::span<const Extent> extents);
  // One content as a member of its own, named after its owner if it has one.
  Status move_content(ContentId id);
  // The same with bytes from elsewhere, which must be its own.
  Status put_content(ContentId id, std::string_view bytes);
  // Replaces bytes [from, until) of a file with one new content.
  Status fold_range(const std::string& path, const Inode& inode, std::span<const Extent> extents,
                    uint64_t from, uint64_t until);
  Status add_directory(const std::string& path, const Inode& inode);

  // Writes those links of `input` anew that are still of use, and whose bytes do not move as well.
  // The rest are given up at `finish`.
  Status move_links(const Container& input, std::span<const Container> all_inputs);

  // Reports a container that cannot be emptied, because a damaged leaf has files in it.
  void leave_behind(const Container& container);

  // Commits the rest, and retires those of `inputs` that hold no content.
  Status finish(std::span<const Container> inputs);

 private:
  struct Fold {
    Ino ino = 0;
    uint64_t file_size = 0;
    Extent extent;
    std::vector<Extent> replaced;  // clipped to it
  };
  struct Group {
    uint64_t weight = 0;
    uint64_t weight_per_container = UINT64_MAX;
  };

  // The file whose member a content would be, if it has a name.
  Result<std::optional<Inode>> named_owner(const Content& content) const;
  Result<std::string> read_piece(std::span<const Extent> extents, const Extent& piece, bool tidy);
  Status make_room(std::string_view directory, uint64_t bytes);
  void note_fold(const Inode& inode, std::span<const Extent> extents, const Extent& piece);
  Status move_link(const MemberReader::Member& link);
  Status count(uint64_t bytes);
  Status commit_ended();
  Status commit_content(CommitBuilder& commit, const PackedContent& packed) const;

  WritableVolume& volume_;
  const State::Pointer state_;
  const Settings settings_;
  const Progress& progress_;
  RepackReport& report_;
  const Tree tree_;
  PathFinder paths_;
  Partitions partitions_;
  ContentReader reader_;
  Packer packer_;
  Ino first_unsnapshotted_ = UINT64_MAX;
  std::map<std::string, uint64_t, std::less<>> expected_;  // weight by partition
  std::map<std::string, Group, std::less<>> groups_;
  std::map<ContentId, Fold> folds_;
  std::vector<ContainerId> relinked_;
  uint64_t total_bytes_ = 0;
  uint64_t done_bytes_ = 0;
};

}  // namespace packfs

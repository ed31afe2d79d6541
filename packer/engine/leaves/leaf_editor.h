#pragma once

#include "packer/engine/leaves/leaf_table.h"
#include "packer/engine/leaves/name_table.h"
#include "packer/engine/leaves/number_map.h"

namespace packfs {

// A file on its way into a leaf.
struct LeafMember {
  LeafFile file;
  Fate fate = kLive;
  bool has_rows = true;  // which go if it gets in; if it has none and does not, it gets them
};

// A leaf that is in the store already, in an object that no earlier commit has.
struct ReadyLeaf {
  Container object;
  LeafRecord record;  // says only where it lies, and has its stamp
  LeafFiles files;    // as stored
};

// Whether nothing in `table` keeps a file that is rows out of a leaf: no leaf has its name's
// fingerprint, or another version of its inode.
Result<bool> may_join_leaf(const LeafTable& table, Ino directory, const LeafFile& file);

// Turns a commit's edits of rows into what is stored: rows, the records of leaves, and one new leaf
// object. It changes nothing that a LeafTable shows. After a failure, discard the overlay.
class LeafEditor {
 public:
  struct Options {
    CommitNumber commit = 0;
    CommitNumber feed_after = 0;  // no feed up to this commit is kept
    uint64_t files_per_leaf = 0;
    std::function<LeafId()> new_leaf_id;
    std::function<ContainerId()> new_object_id;
  };
  // Where a file has been put.
  struct Slot {
    Ino ino = 0;
    LeafId leaf = 0;
    uint64_t index = 0;
  };
  struct NewObject {
    Container record;
    std::string bytes;  // empty if no leaf was written
  };

  // `edits` lie on `base`, and are finished: stamped, with their history and their counts.
  LeafEditor(const LeafTable& base, Overlay& edits, Options options);

  // Call this first. Each edit of a leaf's row becomes a new fate or a new place of its file, or
  // else the file becomes rows.
  Status absorb_edits();
  // Puts files into new leaves. They come by rising cookie, and no leaf may overlap their range.
  // With `fed`, this commit's feed may refer to those leaves.
  Status add(Ino directory, std::vector<LeafMember> members, bool fed);
  // As `add`, for live files without rows that are just what a ready leaf holds.
  Status adopt(Ino directory, std::span<const LeafMember> members, const ReadyLeaf& ready,
               bool fed);
  // Takes the files out of a leaf, which `add` must then be given.
  Result<std::vector<LeafMember>> dissolve(const Leaf& leaf);
  // Moves a leaf into the new object.
  Status rewrite(const Leaf& leaf);
  // Drops a leaf that keeps no file, if the feed no longer refers to it.
  void review(const LeafRecord& record) { save(record); }
  // Drops a leaf that cannot be read, given the fingerprints of its names. The counts of its
  // directory, of the tree and of the containers are the caller's to correct.
  Status abandon(const LeafRecord& record, std::span<const uint32_t> fingerprints);

  // Saves the rest, and adds to `retired` the objects that nothing needs any more.
  Result<NewObject> finish(std::vector<Container>& retired);
  // Of the files in leaves that are `fed`, by rising inode once finished.
  const std::vector<Slot>& fed_slots() const { return fed_slots_; }

 private:
  Result<std::vector<std::pair<LeafId, size_t>>> find_edited() const;
  Result<Fate> settle(const FileRows& before, LeafFile& file);
  Status remove_row(const std::string& key, bool may_be_stored);
  Result<bool> enter(LeafRecord& record, const LeafMember& member);
  void save_new(LeafRecord& record, Cookie first, Cookie last);
  Status empty(const Leaf& leaf);
  Status write(LeafRecord& record, std::span<const LeafFile> files);
  void save(const LeafRecord& record);
  void release(const LeafRecord& record);

  const LeafTable& base_;
  Overlay& edits_;
  const Options options_;
  Ino first_new_ino_ = 0;
  ContentId first_new_content_ = 0;
  NameTableEditor names_;
  NumberMapEditor inodes_, contents_;
  std::map<ContainerId, uint64_t> released_bytes_;
  NewObject object_;
  std::vector<Slot> fed_slots_;
};

}  // namespace packfs

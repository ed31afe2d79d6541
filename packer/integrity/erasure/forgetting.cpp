#include "packer/integrity/erasure/forgetting.h"

#include "packer/history/snapshots.h"
#include "packer/integrity/erasure/versions.h"

namespace packfs {
namespace {

// How much of something there was at each commit.
class Tally {
 public:
  void add(Lifetime life, uint64_t amount) {
    steps_[life.born] += amount;
    steps_[life.ended] -= amount;
  }
  // Call it once, after the last `add`.
  void sum_up() {
    for (uint64_t sum = 0; auto& [commit, step] : steps_) step = sum += step;
  }
  void take_from(std::unsigned_integral auto& total, CommitNumber commit) const {
    const auto after = steps_.upper_bound(commit);
    if (after == steps_.begin()) return;
    total -= static_cast<std::decay_t<decltype(total)>>(
        std::min<uint64_t>(total, std::prev(after)->second));
  }

 private:
  std::map<CommitNumber, uint64_t> steps_;
};

class Forgetter {
 public:
  Forgetter(BulkEditor& editor, const std::set<Ino>& inodes) : editor_(editor), inodes_(inodes) {}

  Status forget(CommitBuilder& commit, Ino ino) {
    const Table& base = *commit.base();
    if (!snapshots_) snapshots_ = TRY(list_snapshots(base));
    const std::vector<Version> own = TRY(own_versions(base, ino));
    bool is_directory = false;
    for (const Version& version : own) {
      if (version.life.is_live()) return fail(EIO, "inode {} is still in the tree", ino);
      commit.overlay().erase(version.key_in_history());
      if (keys::parse_tree(version.key).part != keys::Part::kInode) continue;
      const Inode inode = TRY(decode_inode(ino, version.body()));
      is_directory = inode.is_directory();
      if (inode.links > 0) (is_directory ? directories_ : files_).add(version.life, 1);
      if (inode.links > 0 && inode.is_file()) bytes_.add(version.life, inode.size);
    }
    for (const Naming& naming : TRY(namings_of(base, ino, own))) {
      TRY(forget_naming(commit, ino, naming));
      if (inodes_.contains(naming.link.parent)) continue;
      parents_[naming.link.parent].entries.add(naming.life, 1);
      if (is_directory) parents_[naming.link.parent].directories.add(naming.life, 1);
    }
    return {};
  }

  // What stays must not go on counting what has gone.
  Status correct_counts(CommitBuilder& commit) {
    for (auto& [ino, lost] : parents_) TRY(correct_directory(commit, ino, lost));
    for (Tally* tally : {&files_, &directories_, &bytes_}) tally->sum_up();
    const std::set<CommitNumber> kept = TRY(protected_commits(*commit.base()));
    return scan_versions(*commit.base(), keys::totals(), [&](const Version& version) -> Status {
      if (version.life.is_live()) return {};
      // The erased files are known only at commits that history still has.
      const auto snapshot = kept.lower_bound(version.life.born);
      const CommitNumber at = snapshot != kept.end() && version.life.has(*snapshot)
                                  ? *snapshot
                                  : version.life.ended - 1;
      Totals totals = TRY(decode<Totals>(version.body()));
      files_.take_from(totals.files, at);
      directories_.take_from(totals.directories, at);
      bytes_.take_from(totals.logical_bytes, at);
      replace(commit, version, encode(totals));
      return {};
    });
  }

 private:
  struct LostEntries {
    Tally entries, directories;
  };

  static void replace(CommitBuilder& commit, const Version& past, const std::string& body) {
    if (body != past.body())
      commit.overlay().put(past.key_in_history(), stamp(past.life.born, body));
  }

  Status forget_naming(CommitBuilder& commit, Ino ino, const Naming& naming) {
    const Ino parent = naming.link.parent;
    commit.overlay().erase(
        keys::history(keys::entry(parent, naming.link.cookie), naming.life.ended));
    TRY(scan_versions(*commit.base(), keys::name(parent, naming.name),
                      [&](const Version& version) -> Status {
                        if (TRY(decode_name(naming.name, version.body())).ino == ino)
                          commit.overlay().erase(version.key_in_history());
                        return {};
                      }));
    for (const Snapshot& snapshot : *snapshots_) {
      if (!naming.life.has(snapshot.commit)) continue;
      const uint64_t base = snapshot.id << kSnapshotIdShift;
      editor_.note_stale(base | parent, naming.name);
      editor_.note_stale(base | parent, {});
      editor_.note_stale(base | ino, {});
    }
    return {};
  }

  // Each change of a directory's entries makes a new version of it.
  static Status correct_directory(CommitBuilder& commit, Ino ino, LostEntries& lost) {
    lost.entries.sum_up();
    lost.directories.sum_up();
    return scan_versions(*commit.base(), keys::inode(ino), [&](const Version& version) -> Status {
      if (version.life.is_live()) return {};
      Inode directory = TRY(decode_inode(ino, version.body()));
      lost.entries.take_from(directory.size, version.life.born);
      lost.directories.take_from(directory.links, version.life.born);
      replace(commit, version, encode_inode(directory));
      return {};
    });
  }

  BulkEditor& editor_;
  const std::set<Ino>& inodes_;
  std::optional<std::vector<Snapshot>> snapshots_;
  std::map<Ino, LostEntries> parents_;
  Tally files_, directories_, bytes_;
};

// A deleted file that is still open has no name to be removed by.
Status reclaim_orphans_among(const std::set<Ino>& inodes, Overlay& tree, Time time) {
  for (const Ino ino : TRY(Tree(tree).orphans())) {
    if (Change reclaim = change::Reclaim{ino}; inodes.contains(ino))
      TRY(apply_change(tree, time, reclaim));
  }
  return {};
}

}  // namespace

Status forget_inodes(BulkEditor& editor, const BulkEditor::Step& step, const std::set<Ino>& inodes,
                     const Progress& progress) {
  constexpr size_t kKeysPerStep = 65'536;
  const BulkEditor::Edit leave_tree = [](Overlay&, Time) { return Status(); };
  TRY(step(std::bind_front(reclaim_orphans_among, std::cref(inodes)), {}));
  Forgetter forgetter(editor, inodes);
  for (auto ino = inodes.begin(); ino != inodes.end();) {
    TRY(step(leave_tree, [&](CommitBuilder& commit) -> Status {
      while (ino != inodes.end() && commit.overlay().edits().size() < kKeysPerStep)
        TRY(forgetter.forget(commit, *ino++));
      return progress("erasing history", 0, 0);
    }));
  }
  return step(leave_tree, [&](CommitBuilder& commit) { return forgetter.correct_counts(commit); });
}

}  // namespace packfs

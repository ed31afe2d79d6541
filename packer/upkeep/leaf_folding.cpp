#include <algorithm>
#include <deque>
#include <unordered_set>

#include "packer/upkeep/leaf_upkeep.h"

namespace packfs {
namespace {

// Bounds the memory of a commit, and the time that other commits wait for it.
constexpr uint64_t kFilesPerFold = 32'768;

Cookie cookie_of(const LeafMember& member) { return member.file.cookie; }

// Neighbouring leaves of a directory and the rows among them, which are to become new leaves.
struct Fold {
  Ino directory = 0;
  std::vector<LeafId> leaves;
  std::vector<LeafMember> rows;
  uint64_t files = 0;  // of both
};

// Goes by the commit's own base: whatever has changed since the fold was planned is left out.
Status apply_fold(const State& base, LeafEditor& editor, const Fold& fold) {
  std::vector<LeafMember> rows;
  for (const LeafMember& row : fold.rows) {
    if (TRY(FileRows{fold.directory, row.file, row.fate}.are_in(base)) &&
        TRY(may_join_leaf(base.leaves(), fold.directory, row.file)))
      rows.push_back(row);
  }
  // A leaf that was made since has only newer cookies, so it cannot overlap these.
  std::vector<LeafMember> members;
  for (const LeafId id : fold.leaves) {
    if (const auto leaf = TRY(base.leaves().open(id)); leaf && leaf->record.kept() > 0)
      std::ranges::move(TRY(editor.dissolve(*leaf)), back_inserter(members));
  }
  const auto from_leaves = std::ssize(members);
  std::ranges::move(rows, back_inserter(members));
  std::ranges::inplace_merge(members, members.begin() + from_leaves, {}, cookie_of);
  return editor.add(fold.directory, std::move(members), /*fed=*/false);
}

// The files of one directory that are rows and could be in a leaf, in listing order.
class FoldableRows {
 public:
  FoldableRows(const State& state, Ino directory, CommitNumber quiet_until,
               const Progress& progress)
      : state_(state), directory_(directory), quiet_until_(quiet_until), progress_(progress) {}

  // The next one, if its cookie is at most `last`.
  Result<std::optional<LeafMember>> take_until(Cookie last) {
    while (waiting_.empty() && read_until_ < last) TRY(read_more());
    std::optional<LeafMember> taken;
    if (waiting_.empty() || cookie_of(waiting_.front()) > last) return taken;
    taken = std::move(waiting_.front());
    waiting_.pop_front();
    return taken;
  }

 private:
  Status read_more() {
    constexpr size_t kPageRows = 4096;
    const std::string entries = keys::parts(directory_, keys::Part::kEntry);
    const std::string from = keys::entry(directory_, read_until_ + 1);
    read_until_ = UINT64_MAX;
    for (const bool past : {false, true}) {
      size_t seen = 0;
      TRY(state_.rows().scan(past ? keys::history_prefix(entries) : entries,
                             past ? keys::history_prefix(from) : from,
                             [&](std::string_view key, std::string_view value) -> Result<bool> {
                               const RowSubject row = subject_of(key).value_or(RowSubject{});
                               if (row.number > read_until_) return false;
                               if (++seen == kPageRows) read_until_ = row.number;
                               TRY(consider(row, value));
                               return true;
                             }));
    }
    std::ranges::stable_sort(waiting_, {}, cookie_of);
    const auto same = [](auto& one, auto& other) { return cookie_of(one) == cookie_of(other); };
    waiting_.erase(std::unique(waiting_.begin(), waiting_.end(), same), waiting_.end());
    std::erase_if(waiting_, [&](auto& member) { return cookie_of(member) > read_until_; });
    return progress_("folding rows into leaves", 0, 0);
  }

  Status consider(const RowSubject& row, std::string_view value) {
    auto file = TRY(file_from_rows(state_.rows(), {directory_, row.number}, value, row.ended));
    if (file && std::max(file->changed, row.ended) <= quiet_until_ &&
        TRY(may_join_leaf(state_.leaves(), directory_, *file))) {
      waiting_.push_back({std::move(*file), row.ended});
    }
    return {};
  }

  const State& state_;
  const Ino directory_;
  const CommitNumber quiet_until_;
  const Progress& progress_;
  Cookie read_until_ = 0;
  std::deque<LeafMember> waiting_;
};

class FoldPlanner {
 public:
  FoldPlanner(WritableVolume& volume, const FoldOptions& options, const Progress& progress)
      : volume_(volume),
        state_(volume.state()),
        settings_(volume.settings()),
        options_(options),
        progress_(progress) {}

  Status run() {
    if (!settings_.makes_leaves()) return {};
    for (const Ino directory : TRY(directories())) TRY(plan(directory));
    return commit();
  }

 private:
  // Those that have leaves, or enough entries as rows for one.
  Result<std::vector<Ino>> directories() const {
    std::vector<Ino> found;
    for (const std::string_view prefix : {keys::kTree, keys::kHistory, keys::kLeafOrder}) {
      Ino directory = 0;
      uint64_t files = 0;
      const bool leaves = prefix == keys::kLeafOrder;
      for (const auto row = with_progress(state_->rows().seek(prefix, prefix),
                                          "folding rows into leaves", progress_);
           TRY(row->next());) {
        const keys::TreeKey key = keys::parse_tree(row->key());
        if (row->value().empty() || (!leaves && key.part != keys::Part::kEntry)) continue;
        files = std::exchange(directory, key.ino) == key.ino ? files + 1 : 1;
        if (files == (leaves ? 1 : settings_.fewest_leaf_files())) found.push_back(directory);
      }
    }
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
  }

  Status plan(Ino directory) {
    FoldableRows rows(*state_, directory, options_.quiet_until, progress_);
    fold_ = {directory};
    TRY(state_->scan(keys::numbered(keys::kLeafOrder, directory),
                     [&](auto, auto id) -> Result<bool> {
                       const auto record =
                           TRY(find_record<LeafRecord>(*state_, leaf_key(TRY(decode<LeafId>(id)))));
                       if (!record) return true;
                       TRY(plan_rows(rows, record->first_cookie - 1));
                       TRY(plan_leaf(rows, *record));
                       return true;
                     }));
    TRY(plan_rows(rows, UINT64_MAX));
    return end_fold();
  }

  Status plan_rows(FoldableRows& rows, Cookie last) {
    while (auto row = TRY(rows.take_until(last))) {
      take(std::move(*row));
      if (fold_.files >= kFilesPerFold) TRY(end_fold());
    }
    return {};
  }

  Status plan_leaf(FoldableRows& rows, const LeafRecord& record) {
    // A row takes about as much room as this many files of a leaf.
    constexpr uint64_t kFilesPerRow = 8;
    std::vector<LeafMember> within;
    while (auto row = TRY(rows.take_until(record.last_cookie))) {
      if (within.size() < kFilesPerFold) within.push_back(std::move(*row));
    }
    const bool few_rows =
        options_.thorough ? within.empty() : within.size() * kFilesPerRow < record.kept();
    if (few_rows && 2 * record.kept() >= settings_.leaf_files) return end_fold();
    const auto opened = state_->leaves().open(record);
    if (opened.failed_with(kDamaged)) return end_fold();
    const auto leaf = TRY(opened);
    for (LeafMember& row : within) {
      // A rename can hand a cookie on from a file that history still keeps.
      const auto other =
          std::ranges::lower_bound(*leaf->files, row.file.cookie, {}, &LeafFile::cookie);
      if (other->cookie != row.file.cookie || record.fate(other - leaf->files->begin()) == kGone)
        take(std::move(row));
    }
    fold_.leaves.push_back(record.id);
    fold_.files += record.kept();
    if (2 * record.kept() < record.files) hollow_ = true;
    return fold_.files >= kFilesPerFold ? end_fold() : Status();
  }

  // Only one version of a name, and of an inode, can be in a leaf.
  void take(LeafMember row) {
    const uint64_t name = checksum(encode(fingerprint_of(row.file.name)), fold_.directory);
    if (!names_.insert(name).second || !inodes_.insert(row.file.ino).second) return;
    fold_.rows.push_back(std::move(row));
    ++fold_.files;
  }

  Status end_fold() {
    Fold fold = std::exchange(fold_, {fold_.directory});
    const uint64_t needed = (fold.files + settings_.leaf_files - 1) / settings_.leaf_files;
    const bool gains =
        !fold.rows.empty() && (!fold.leaves.empty() || fold.files >= settings_.fewest_leaf_files());
    if (std::exchange(hollow_, false) || gains || needed < fold.leaves.size()) {
      planned_files_ += fold.files;
      planned_.push_back(std::move(fold));
    }
    return planned_files_ >= kFilesPerFold || inodes_.size() >= 2 * kFilesPerFold ? commit()
                                                                                  : Status();
  }

  Status commit() {
    names_.clear();
    inodes_.clear();
    planned_files_ = 0;
    const std::vector<Fold> folds = std::exchange(planned_, {});
    if (folds.empty()) return {};
    return volume_.committer().commit(CommitKind::kRepack, [&](CommitBuilder& commit) {
      commit.leaf_edit() = [&, base = commit.base()](LeafEditor& editor) -> Status {
        for (const Fold& fold : folds) TRY(apply_fold(*base, editor, fold));
        return {};
      };
      return Status();
    });
  }

  WritableVolume& volume_;
  const State::Pointer state_;
  const Settings settings_;
  const FoldOptions options_;
  const Progress& progress_;
  Fold fold_;            // the one that is growing
  bool hollow_ = false;  // whether it has a leaf that is mostly dead space
  std::vector<Fold> planned_;
  uint64_t planned_files_ = 0;
  std::unordered_set<uint64_t> names_, inodes_;  // of the rows in both
};

}  // namespace

Status fold_into_leaves(WritableVolume& volume, const FoldOptions& options,
                        const Progress& progress) {
  return FoldPlanner(volume, options, progress).run();
}

}  // namespace packfs

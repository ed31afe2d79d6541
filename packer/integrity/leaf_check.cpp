#include "packer/integrity/leaf_check.h"

#include "packer/engine/storage/container_check.h"
#include "packer/integrity/lost_leaves.h"

namespace packfs {
namespace {

// The numbers of a leaf's files mostly lie in one row.
struct LastNumberRow {
  Result<LeafId> leaf_of(const Table& rows, uint64_t number) {
    if (std::exchange(block, number / kNumbersInRow) != number / kNumbersInRow)
      row = TRY(decode_number_row(TRY(rows.get(number_row_key(prefix, number)))));
    return row[number % kNumbersInRow];
  }

  std::string_view prefix;
  uint64_t block = UINT64_MAX;
  NumberRow row{};
};

class LeafChecker {
 public:
  LeafChecker(const State& state, const Progress& progress) : state_(state), progress_(progress) {}

  Result<LeafFindings> run() {
    TRY(state_.scan(keys::kLeaves, [&](std::string_view key, auto value) -> Result<bool> {
      TRY(progress_("checking leaves", 0, 0));
      const LeafRecord record = TRY(decode<LeafRecord>(value));
      expect(key == leaf_key(record.id), "the record of a leaf");
      found_.weights[record.object()].first += record.stored_bytes;
      if (record.kept() > 0) {
        names_[record.directory] += record.kept();
        ++keeping_;
      }
      TRY(check_files(record));
      return true;
    }));
    TRY(check_order());
    TRY(check_names());
    for (const auto& [directory, lost] : unreadable_) {
      found_.live_files += lost.live;
      found_.unreadable.push_back({directory_in_report(state_, directory), describe(lost)});
    }
    return found_;
  }

 private:
  struct Unreadable {
    std::string cause;  // the first
    uint64_t live = 0;
    uint64_t in_history = 0;
  };

  static std::string describe(const Unreadable& lost) {
    std::string what = fmt::format("{} files", lost.live);
    if (lost.in_history > 0) what += fmt::format(" and {} old versions", lost.in_history);
    if (lost.live + lost.in_history == 0) what = "the feed's events";
    return fmt::format("{} of this directory cannot be read: {}", what, lost.cause);
  }

  void expect(bool agrees, std::string_view what) {
    if (!agrees && found_.agreement)
      found_.agreement = fail(kDamaged, "{} does not match the leaves", what);
  }

  Status check_files(const LeafRecord& record) {
    const auto opened = state_.leaves().open(record);
    if (opened.failed_with(kDamaged)) {
      Unreadable& lost =
          unreadable_.try_emplace(record.directory, Unreadable{opened.error().message})
              .first->second;
      lost.live += record.count(kLive);
      lost.in_history += record.in_history();
      return {};
    }
    const auto leaf = TRY(opened);
    for (size_t index = 0; index < record.files; ++index) {
      if (record.fate(index) == kGone) continue;
      const LeafFile& file = (*leaf->files)[index];
      expect(TRY(leaf_of_name(state_, record.directory, file.name)) == record.id,
             "a table of names");
      expect(TRY(inodes_.leaf_of(state_, file.ino)) == record.id, "the map of inodes");
      expect(TRY(contents_.leaf_of(state_, file.content)) == record.id, "the map of contents");
      add_weight(found_.weights, leaf->rows(index).content());
    }
    return {};
  }

  Status check_order() {
    uint64_t listed = 0;
    Link before;
    TRY(state_.scan(keys::kLeafOrder, [&](std::string_view key, auto id) -> Result<bool> {
      const LeafRecord record =
          TRY(find_record<LeafRecord>(state_, leaf_key(TRY(decode<LeafId>(id)))))
              .value_or(LeafRecord{});
      expect(record.kept() > 0 && key == leaf_order_key(record.directory, record.last_cookie) &&
                 before < Link{record.directory, record.first_cookie},
             "the order of a listing");
      expect(record.last_cookie <= TRY(load_name_table(state_, record.directory)).last_cookie,
             "a table of names");
      before = {record.directory, record.last_cookie};
      ++listed;
      return true;
    }));
    expect(listed == keeping_, "the order of a listing");
    return {};
  }

  // Each name has been found in its table, so equal counts leave no room for another.
  Status check_names() {
    for (const auto& [directory, names] : names_) {
      uint64_t slots = 0;
      TRY(scan_names(state_, directory, [&](NameSlot) { ++slots; }));
      expect(slots == names && TRY(load_name_table(state_, directory)).names == names,
             "a table of names");
    }
    return {};
  }

  const State& state_;
  const Progress& progress_;
  uint64_t keeping_ = 0;           // leaves that keep a file
  std::map<Ino, uint64_t> names_;  // how many those keep, by directory
  std::map<Ino, Unreadable> unreadable_;
  LastNumberRow inodes_{keys::kInodeLeaves}, contents_{keys::kContentLeaves};
  LeafFindings found_;
};

}  // namespace

Result<LeafFindings> check_leaves(const State& state, const Progress& progress) {
  return LeafChecker(state, progress).run();
}

Status check_leaf_object(Volume& volume, const Container& object, const Wrap& wrap) {
  ObjectStore& store = volume.committed().store();
  const std::string name = container_format::object_name(object);
  TRY(check_container(wrap(TRY(store.open_uncached(name))), object, /*data=*/true));
  if (volume.url().empty() || !volume.backend().has_log()) return {};
  return check_container(wrap(TRY(store.open(name))), object, /*data=*/true);
}

}  // namespace packfs

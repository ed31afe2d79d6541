#include "packer/engine/commit/feed_writer.h"

#include <algorithm>
#include <array>
#include <set>

#include "index/tree/tree.h"
#include "packer/format/feed_format.h"

namespace packfs {
namespace {

using Kind = Event::Kind;
using keys::Part;

constexpr size_t kBlockBytes = 64 * kKiB;

// In this order no event finds its path taken or its directory missing.
enum Phase : uint8_t {
  kDeleteFiles,
  kMakeDirectories,
  kRename,
  kDeleteDirectories,
  kWrite,
  kPhases
};

// The tree before or after.
class Side {
 public:
  explicit Side(const Table& table) : tree(table), paths(table) {}

  Result<std::optional<Inode>> at(const std::string& path) { return lookup_.find(tree, path); }

  Tree tree;
  PathFinder paths;

 private:
  Lookup lookup_;
};

// Each path is judged on its own, by looking at both trees, so that a renamed directory of any size
// takes no more memory than its compressed events.
class FeedWriter {
 public:
  explicit FeedWriter(CommitBuilder& draft)
      : draft_(draft), old_(*draft.base()), new_(draft.overlay()) {}

  Result<std::vector<std::string>> run() {
    first_new_ = TRY(old_.tree.totals()).next_id;
    for (const auto& [key, value] : draft_.overlay().edits()) {
      const keys::TreeKey parsed = keys::parse_tree(key);
      if (parsed.ino < first_new_ &&
          (parsed.part == Part::kExtent || parsed.part == Part::kXattr)) {
        parts_changed_.insert(parsed.ino);
      }
    }
    for (const auto& [key, value] : draft_.overlay().edits()) {
      const keys::TreeKey parsed = keys::parse_tree(key);
      if (parsed.part == Part::kEntry) TRY(entry_edited({parsed.ino, parsed.number()}));
      if (parsed.part == Part::kInode && parsed.ino < first_new_) TRY(inode_edited(parsed.ino));
    }
    std::ranges::sort(made_directories_);
    std::ranges::sort(deleted_directories_, std::greater());
    for (std::string& path : made_directories_) {
      TRY(emit(kMakeDirectories, {Kind::kCreated, Event::Type::kDirectory, std::move(path)}));
    }
    for (std::string& path : deleted_directories_) {
      TRY(emit(kDeleteDirectories, {Kind::kDeleted, Event::Type::kDirectory, std::move(path)}));
    }
    std::vector<std::string> blocks;
    for (Output& output : outputs_) {
      TRY(end_block(output));
      std::ranges::move(output.blocks, back_inserter(blocks));
    }
    return blocks;
  }

 private:
  struct Output {
    std::vector<std::string> blocks;
    std::vector<Event> events;
    size_t bytes = 0;
  };
  using Judge = Status (FeedWriter::*)(const std::string& path, const Inode& inode);

  static Status end_block(Output& output) {
    if (output.events.empty()) return {};
    output.blocks.push_back(TRY(encode_events(std::exchange(output.events, {}))));
    output.bytes = 0;
    return {};
  }

  Status emit(Phase phase, Event event) {
    if (event.type != Event::Type::kDirectory) ++draft_.head().commit.files;
    Output& output = outputs_[phase];
    output.bytes += event.path.size() + event.from.size();
    output.events.push_back(std::move(event));
    return output.bytes < kBlockBytes ? Status() : end_block(output);
  }

  Result<std::optional<Entry>> old_entry(Link link) const {
    return link.cookie >= first_new_ ? std::optional<Entry>() : old_.tree.find_entry(link);
  }

  Result<bool> entry_is_unchanged(Link link) const {
    const auto before = TRY(old_entry(link));
    const auto after = before ? TRY(new_.tree.find_entry(link)) : std::nullopt;
    return after && before->ino == after->ino && before->name == after->name;
  }

  Status entry_edited(Link link) {
    if (TRY(entry_is_unchanged(link))) return {};
    if (const auto entry = TRY(old_entry(link)))
      TRY(judge_all(old_, new_, link, *entry, &FeedWriter::left));
    if (const auto entry = TRY(new_.tree.find_entry(link))) {
      TRY(judge_all(new_, old_, link, *entry, &FeedWriter::came));
    }
    return {};
  }

  // The entry's path, and those of everything that a moved directory carried along.
  Status judge_all(Side& side, Side& other, Link link, const Entry& entry, Judge judge) {
    const std::string path = join_path(TRY(side.paths.directory(link.parent)), entry.name);
    const Inode inode = TRY(side.tree.inode(entry.ino));
    TRY((this->*judge)(path, inode));
    if (!inode.is_directory()) return {};
    const auto twin = TRY(other.tree.find_inode(inode.ino));
    if (!twin || twin->links == 0 || TRY(other.paths.directory(inode.ino)) == path) return {};
    return side.tree.walk(inode.ino, path,
                          [&](auto& below, Link child, auto& carried) -> Result<bool> {
                            if (!TRY(entry_is_unchanged(child)))
                              return false;  // it has its own turn
                            TRY((this->*judge)(below, carried));
                            return true;
                          });
  }

  Status inode_edited(Ino ino) {
    const auto before = TRY(old_.tree.find_inode(ino));
    const auto after = TRY(new_.tree.find_inode(ino));
    if (!before || !after || !differs_in_place(*before, *after)) return {};
    for (const Link link : TRY(new_.tree.links(*after))) {
      if (TRY(entry_is_unchanged(link)) &&
          TRY(old_.paths.directory(link.parent)) == TRY(new_.paths.directory(link.parent))) {
        TRY(emit(kWrite, {Kind::kModified, type_of(*after), TRY(new_.paths.path(link))}));
      }
    }
    return {};
  }

  // A directory's times follow its entries, which have their own events.
  bool differs(const Inode& before, const Inode& after) const {
    return parts_changed_.contains(after.ino) || before.mode != after.mode ||
           before.uid != after.uid || before.gid != after.gid ||
           (!after.is_directory() && (before.size != after.size || before.mtime != after.mtime ||
                                      before.head != after.head));
  }

  // A reader that waits for a file to settle counts on an event for each new arrival time.
  bool differs_in_place(const Inode& before, const Inode& after) const {
    return differs(before, after) ||
           (!after.is_directory() && before.arrived_seconds != after.arrived_seconds);
  }

  // The old path of a file that can be told as renamed. Swaps, chains and hard links cannot, in
  // any order that is safe, and are told as what happened to each path.
  Result<std::optional<std::string>> renamed_from(Ino ino) {
    const std::optional<std::string> none;
    if (ino >= first_new_) return none;
    const auto before = TRY(old_.tree.find_inode(ino));
    const auto after = TRY(new_.tree.find_inode(ino));
    if (!before || !after || before->links != 1 || after->links != 1) return none;
    std::string from = TRY(old_.paths.path(before->link));
    const auto successor = TRY(new_.at(from));
    if (successor && (successor->is_directory() || successor->ino < first_new_)) return none;
    const auto replaced = TRY(old_.at(TRY(new_.paths.path(after->link))));
    if (replaced && replaced->is_directory()) return none;
    return std::optional(std::move(from));
  }

  Status left(const std::string& path, const Inode& inode) {
    const auto successor = TRY(new_.at(path));
    if (successor && successor->is_directory() == inode.is_directory()) return {};
    if (inode.is_directory()) {
      deleted_directories_.push_back(path);
      return {};
    }
    if (TRY(renamed_from(inode.ino))) return {};
    return emit(kDeleteFiles, {Kind::kDeleted, type_of(inode), path});
  }

  Status came(const std::string& path, const Inode& inode) {
    const Event::Type type = type_of(inode);
    if (const auto from = inode.is_directory() ? std::nullopt : TRY(renamed_from(inode.ino))) {
      TRY(emit(kRename, {Kind::kRenamed, type, path, *from}));
      if (!differs(TRY(old_.tree.inode(inode.ino)), inode)) return {};
      return emit(kWrite, {Kind::kModified, type, path});
    }
    const auto before = TRY(old_.at(path));
    if (before && before->is_directory() == inode.is_directory() &&
        (inode.is_directory() || !TRY(renamed_from(before->ino)))) {
      if (before->ino == inode.ino && !differs_in_place(*before, inode)) return {};
      return emit(kWrite, {Kind::kModified, type, path});
    }
    if (!inode.is_directory()) return emit(kWrite, {Kind::kCreated, type, path});
    made_directories_.push_back(path);
    return {};
  }

  CommitBuilder& draft_;
  Side old_, new_;
  Ino first_new_ = 0;
  std::set<Ino> parts_changed_;
  std::vector<std::string> made_directories_, deleted_directories_;
  std::array<Output, kPhases> outputs_;
};

}  // namespace

Status record_feed(CommitBuilder& draft, const Settings& settings) {
  Head& head = draft.head();
  if (settings.keep_feed_seconds == 0) {
    head.feed_after = head.commit.number;
    head.commit.files = std::ranges::count_if(draft.overlay().edits(), [](const auto& edit) {
      return keys::parse_tree(edit.first).part == Part::kEntry;
    });
    return {};
  }
  uint64_t index = 0;
  for (std::string& block : TRY(FeedWriter(draft).run())) {
    draft.overlay().put(feed_key(head.commit.number, index++), std::move(block));
  }
  return {};
}

}  // namespace packfs

#include "packer/engine/commit/tree_difference.h"

#include <algorithm>
#include <array>
#include <set>

#include "index/tree/path_finder.h"
#include "index/tree/tree.h"
#include "packer/format/feed_format.h"

namespace packfs {
namespace {

using Kind = Event::Kind;
using keys::Part;
using enum Phase;

// The tree before or after.
class Side {
 public:
  explicit Side(const Table& table) : tree(table), paths_(table) {}

  // The files of a damaged leaf count as absent, so that they hold no commit up. Repair tells of
  // them as new.
  Result<std::optional<Inode>> at(const std::string& path) {
    auto found = lookup_.find(tree, path);
    return found.failed_with(kDamaged) ? std::optional<Inode>() : std::move(found);
  }
  // These give nothing for a path that is too long.
  Result<std::optional<std::string>> path_of(Link link) {
    return unless_too_long(paths_.path(link));
  }
  Result<std::optional<std::string>> directory(Ino ino) {
    return unless_too_long(paths_.directory(ino));
  }

  Tree tree;

 private:
  static Result<std::optional<std::string>> unless_too_long(Result<std::string> path) {
    if (path.failed_with(ENAMETOOLONG)) return std::optional<std::string>();
    return std::optional(TRY(std::move(path)));
  }

  PathFinder paths_;
  Lookup lookup_;
};

// Each path is judged on its own, by looking at both trees, so that no path need be remembered.
class Difference {
 public:
  Difference(const Table& before, const Table& after, const TreeChanges& changes,
             const DifferenceListener& listener)
      : old_(before), new_(after), changes_(changes), listener_(listener) {}

  Status run() {
    first_new_ = TRY(old_.tree.totals()).next_id;
    for (const Link link : changes_.entries) TRY(entry_edited(link));
    for (const auto* inodes : {&changes_.modified, &changes_.rearrived}) {
      for (const Ino ino : *inodes) TRY(inode_edited(ino));
    }
    std::ranges::sort(made_directories_);
    std::ranges::sort(deleted_directories_, std::greater());
    for (const auto& [bytes, ino] : made_directories_) {
      TRY(listener_.tell(kMakeDirectories,
                         {Kind::kCreated, Event::Type::kDirectory, *TRY(new_.directory(ino))},
                         ino));
    }
    for (const auto& [bytes, ino] : deleted_directories_) {
      TRY(listener_.tell(kDeleteDirectories,
                         {Kind::kDeleted, Event::Type::kDirectory, *TRY(old_.directory(ino))},
                         ino));
    }
    return {};
  }

 private:
  using Judge = Status (Difference::*)(const std::string& path, const Inode& inode);

  Status tell(Phase phase, Kind kind, const std::string& path, const Inode& inode,
              std::string from = {}) const {
    return listener_.tell(phase, {kind, type_of(inode), path, std::move(from)}, inode.ino);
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
      TRY(judge_all(old_, new_, link, *entry, &Difference::left));
    if (const auto entry = TRY(new_.tree.find_entry(link))) {
      TRY(judge_all(new_, old_, link, *entry, &Difference::came));
    }
    return {};
  }

  // The entry's path, and those of everything that a moved directory carried along.
  Status judge_all(Side& side, Side& other, Link link, const Entry& entry, Judge judge) {
    const auto directory = TRY(side.directory(link.parent));
    if (!directory) return {};
    const auto visit = [&](const std::string& path, const Inode& inode) -> Result<bool> {
      if (path.size() > kMaxPathBytes || inode.ino == kUnreadableIno) return false;
      TRY(listener_.count(path.size()));
      TRY((this->*judge)(path, inode));
      return inode.is_directory();
    };
    const std::string path = join_path(*directory, entry.name);
    const Inode inode = TRY(side.tree.inode(entry.ino));
    if (!TRY(visit(path, inode))) return {};
    const auto twin = TRY(other.tree.find_inode(inode.ino));
    if (!twin || twin->links == 0 || TRY(other.directory(inode.ino)) == path) return {};
    return side.tree.walk(inode.ino, path,
                          [&](auto& below, Link child, auto& carried) -> Result<bool> {
                            // One that has changed has its own turn.
                            return !std::ranges::binary_search(changes_.entries, child) ||
                                           TRY(entry_is_unchanged(child))
                                       ? visit(below, carried)
                                       : false;
                          });
  }

  Status inode_edited(Ino ino) {
    // It may have been erased while its commit's feed was deferred.
    const auto found = TRY(new_.tree.find_inode(ino));
    if (!found) return {};
    const Inode& after = *found;
    for (const Link link : TRY(new_.tree.links(after))) {
      const auto path = TRY(new_.path_of(link));
      TRY(listener_.count(path ? path->size() : 0));
      if (path && TRY(entry_is_unchanged(link)) &&
          TRY(old_.directory(link.parent)) == directory_of(*path)) {
        TRY(tell(kWrite, Kind::kModified, *path, after));
      }
    }
    return {};
  }

  bool is_modified(Ino ino) const { return std::ranges::binary_search(changes_.modified, ino); }

  // The old path of a file that can be told as renamed. Swaps, chains and hard links cannot, in
  // any order that is safe, and are told as what happened to each path.
  Result<std::optional<std::string>> renamed_from(Ino ino) {
    const std::optional<std::string> none;
    if (ino >= first_new_) return none;
    const auto before = TRY(old_.tree.find_inode(ino));
    const auto after = TRY(new_.tree.find_inode(ino));
    if (!before || !after || before->links != 1 || after->links != 1) return none;
    const auto from = TRY(old_.path_of(before->link));
    const auto to = TRY(new_.path_of(after->link));
    if (!from || !to) return none;
    const auto successor = TRY(new_.at(*from));
    if (successor && (successor->is_directory() || successor->ino < first_new_)) return none;
    const auto replaced = TRY(old_.at(*to));
    if (replaced && replaced->is_directory()) return none;
    return from;
  }

  Status left(const std::string& path, const Inode& inode) {
    const auto successor = TRY(new_.at(path));
    if (successor && successor->is_directory() == inode.is_directory()) return {};
    if (inode.is_directory()) {
      deleted_directories_.emplace_back(path.size(), inode.ino);
      return {};
    }
    if (TRY(renamed_from(inode.ino))) return {};
    return tell(kDeleteFiles, Kind::kDeleted, path, inode);
  }

  Status came(const std::string& path, const Inode& inode) {
    if (const auto from = inode.is_directory() ? std::nullopt : TRY(renamed_from(inode.ino))) {
      TRY(tell(kRename, Kind::kRenamed, path, inode, *from));
      if (!is_modified(inode.ino)) return {};
      return tell(kWrite, Kind::kModified, path, inode);
    }
    const auto before = TRY(old_.at(path));
    if (before && before->is_directory() == inode.is_directory() &&
        (inode.is_directory() || !TRY(renamed_from(before->ino)))) {
      if (before->ino == inode.ino && !is_modified(inode.ino) &&
          !std::ranges::binary_search(changes_.rearrived, inode.ino))
        return {};
      return tell(kWrite, Kind::kModified, path, inode);
    }
    if (!inode.is_directory()) return tell(kWrite, Kind::kCreated, path, inode);
    made_directories_.emplace_back(path.size(), inode.ino);
    return {};
  }

  Side old_, new_;
  const TreeChanges& changes_;
  const DifferenceListener& listener_;
  Ino first_new_ = 0;
  // By the length of the path, which puts parents before their children.
  std::vector<std::pair<size_t, Ino>> made_directories_, deleted_directories_;
};

// A directory's times follow its entries, which have their own events.
bool differs(const Inode& before, const Inode& after) {
  return before.mode != after.mode || before.uid != after.uid || before.gid != after.gid ||
         (!after.is_directory() &&
          (before.size != after.size || before.mtime != after.mtime || before.head != after.head));
}

}  // namespace

Result<TreeChanges> summarize_changes(const Overlay& edits) {
  const Tree old(edits.base());
  const Ino first_new = TRY(old.totals()).next_id;
  TreeChanges changes;
  Ino with_edited_parts = 0;
  for (const auto& [key, value] : edits.edits()) {
    const keys::TreeKey parsed = keys::parse_tree(key);
    if (parsed.part == Part::kEntry) changes.entries.push_back({parsed.ino, parsed.number()});
    if (parsed.part == Part::kExtent || parsed.part == Part::kXattr) with_edited_parts = parsed.ino;
    if (parsed.part != Part::kInode || parsed.ino >= first_new || value.empty()) continue;
    const auto before = TRY(old.find_inode(parsed.ino));
    if (!before) continue;
    const Inode after = TRY(decode_inode(parsed.ino, unstamp(value).body));
    if (with_edited_parts == parsed.ino || differs(*before, after)) {
      changes.modified.push_back(parsed.ino);
    } else if (!after.is_directory() && before->arrived_seconds != after.arrived_seconds) {
      // A reader that waits for a file to settle counts on an event for each new arrival time.
      changes.rearrived.push_back(parsed.ino);
    }
  }
  return changes;
}

Status describe_difference(const Table& before, const Table& after, const TreeChanges& changes,
                           const DifferenceListener& listener) {
  return Difference(before, after, changes, listener).run();
}

}  // namespace packfs

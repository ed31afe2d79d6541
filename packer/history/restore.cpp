#include "packer/history/restore.h"

#include <algorithm>

namespace packfs {
namespace {

// Writers wait while a batch is committed.
constexpr size_t kRestoreBatchItems = 10'000;

struct Item {
  std::string destination;
  Inode inode;            // as it was
  bool ancestor = false;  // of what was asked for: made if it is missing, and else left alone
};

// Puts items into one draft.
class Batch {
 public:
  Batch(const Tree& past, Overlay& overlay, Time time, const RestoreOptions& options, bool dry_run,
        std::map<Ino, Ino>& linked)
      : past_(past),
        overlay_(overlay),
        live_(overlay),
        time_(time),
        options_(options),
        dry_run_(dry_run),
        linked_(linked) {}

  Result<Restored> put(const Item& item) {
    const Inode& old = item.inode;
    if (item.destination.empty())
      return old.is_directory() ? Restored::kUnchanged : Restored::kInTheWay;
    const auto parent = live_.resolve(directory_of(item.destination));
    // A dry run keeps nothing from one batch to the next.
    if (parent.failed_with(ENOENT)) return dry_run_ ? Restored::kCreated : Restored::kInTheWay;
    if (!TRY(parent).is_directory()) return Restored::kInTheWay;
    const std::string name(base_name(item.destination));
    const auto entry = TRY(live_.find_entry(parent->ino, name));
    if (entry) {
      const Inode present = TRY(live_.inode(entry->ino));
      const bool replace = options_.overwrite && !item.ancestor;
      if (TRY(is_same(old, present))) {
        if (!old.is_directory() && old.links > 1) linked_.try_emplace(old.ino, present.ino);
        return Restored::kUnchanged;
      }
      if (present.is_directory() && old.is_directory()) {
        if (!replace) return Restored::kUnchanged;
        TRY(set_metadata(old, present));
        return Restored::kOverwritten;
      }
      if (!replace || (present.is_directory() && present.size > 0)) return Restored::kInTheWay;
      TRY(apply(change::Remove{parent->ino, name, present.is_directory()}));
    }
    TRY(create(old, parent->ino, name));
    return entry ? Restored::kOverwritten : Restored::kCreated;
  }

  Status set_times(const Item& item) {
    const auto present = live_.resolve(item.destination);
    if (present.failed_with(ENOENT)) return {};
    TRY(apply(change::SetAttributes{
        .ino = TRY(present).ino, .atime = item.inode.atime, .mtime = item.inode.mtime}));
    return {};
  }

 private:
  using Xattrs = std::map<std::string, std::optional<std::string>>;

  Result<Inode> apply(Change change) { return apply_change(overlay_, time_, change); }

  static Result<Xattrs> xattrs_of(const Tree& tree, const Inode& inode) {
    Xattrs xattrs;
    for (const std::string& name : TRY(tree.xattr_names(inode)))
      xattrs[name] = TRY(tree.xattr(inode, name));
    return xattrs;
  }

  Result<bool> is_same(const Inode& old, const Inode& present) const {
    if (old.mode != present.mode || old.uid != present.uid || old.gid != present.gid ||
        TRY(xattrs_of(past_, old)) != TRY(xattrs_of(live_, present))) {
      return false;
    }
    if (old.is_directory()) return true;
    // Folding changes a file's extents, but not its ctime.
    return old.size == present.size && old.mtime == present.mtime && old.target == present.target &&
           old.device == present.device &&
           ((old.ino == present.ino && old.ctime == present.ctime) ||
            TRY(past_.extents(old)) == TRY(live_.extents(present)));
  }

  Status create(const Inode& old, Ino parent, const std::string& name) {
    if (const auto link = linked_.find(old.ino); link != linked_.end()) {
      const auto target = TRY(live_.find_inode(link->second));
      if (target && target->links > 0 && TRY(is_same(old, *target))) {
        TRY(apply(change::HardLink{target->ino, parent, name}));
        return {};
      }
    }
    const Inode made = TRY(apply(change::Create{parent, name, old.mode, old.uid, old.gid, 0,
                                                old.device, old.target, false}));
    if (!old.is_directory() && old.links > 1) linked_[old.ino] = made.ino;
    for (const Extent& extent : TRY(past_.extents(old)))
      TRY(apply(change::Write{made.ino, extent}));
    return set_metadata(old, made);
  }

  Status set_metadata(const Inode& old, const Inode& present) {
    Xattrs xattrs = TRY(xattrs_of(past_, old));
    for (const std::string& name : TRY(live_.xattr_names(present))) {
      if (!xattrs.contains(name)) TRY(apply(change::SetXattr{present.ino, name}));
    }
    for (auto& [name, value] : xattrs)
      TRY(apply(change::SetXattr{present.ino, name, std::move(value)}));
    const auto size = old.is_file() ? std::optional(old.size) : std::nullopt;
    TRY(apply(change::SetAttributes{present.ino, old.mode, old.uid, old.gid, size, old.atime,
                                    old.mtime}));
    return {};
  }

  const Tree& past_;
  Overlay& overlay_;
  const Tree live_;
  const Time time_;
  const RestoreOptions& options_;
  const bool dry_run_;
  std::map<Ino, Ino>& linked_;  // hard-linked files, old to new
};

class Restorer {
 public:
  // With no editor it only tells.
  Restorer(Volume& volume, BulkEditor* editor, View past, const RestoreOptions& options,
           const TellRestored& tell)
      : volume_(volume),
        editor_(editor),
        view_(std::move(past)),
        past_(view_.tree()),
        options_(options),
        tell_(tell) {}

  Status run(const Progress& progress) {
    if (is_within(options_.destination, kReservedName)) {
      return fail(EINVAL, "'{}' is reserved; name a path in the tree itself", kReservedName);
    }
    const auto top = past_.resolve(options_.path);
    if (top.failed_with(ENOENT)) {
      return fail(ENOENT, "there was no '{}' at commit {}", printable(options_.path),
                  options_.commit);
    }
    TRY(add_ancestors());
    items_.push_back({options_.destination, TRY(top)});
    uint64_t bytes = 0;
    TRY(past_.walk(top->ino, options_.destination,
                   [&](auto& path, Link, const Inode& inode) -> Result<bool> {
                     items_.push_back({path, inode});
                     if (items_.size() >= kRestoreBatchItems) TRY(commit(/*last=*/false));
                     TRY(progress("restoring", bytes += inode.allocated, 0));
                     return true;
                   }));
    return commit(/*last=*/true);
  }

 private:
  Status add_ancestors() {
    std::string path;
    for (const std::string_view name : split(directory_of(options_.destination), '/')) {
      path = join_path(path, name);
      const auto present = volume_.reader().view().tree().resolve(path);
      if (!present.failed_with(ENOENT)) continue;
      const auto old = past_.resolve(path);
      if (!old || !old->is_directory()) {
        return fail(ENOENT, "there is no directory '{}' to restore into", printable(path));
      }
      items_.push_back({path, *old, true});
    }
    return {};
  }

  Status commit(bool last) {
    std::vector<Restored> outcomes;
    const auto edit = [&](Overlay& overlay, Time time) -> Status {
      Batch batch(past_, overlay, time, options_, editor_ == nullptr, linked_);
      for (const Item& item : items_) {
        const Restored outcome = outcomes.emplace_back(TRY(batch.put(item)));
        if (item.inode.is_directory() &&
            (outcome == Restored::kCreated || outcome == Restored::kOverwritten)) {
          directories_.push_back(item);
        }
      }
      // A directory gets its times once the walk has left it.
      std::vector<Item> open;
      for (Item& directory : directories_) {
        if (!last && is_within(items_.back().destination, directory.destination)) {
          open.push_back(std::move(directory));
        } else {
          TRY(batch.set_times(directory));
        }
      }
      directories_ = std::move(open);
      return {};
    };
    if (editor_ != nullptr) {
      TRY(editor_->commit(CommitKind::kRestore, edit));
    } else {
      Overlay scratch(volume_.reader().view().table());
      TRY(edit(scratch, volume_.now()));
    }
    for (size_t index = 0; index < items_.size(); ++index)
      TRY(tell_(items_[index].destination, outcomes[index]));
    items_.clear();
    return {};
  }

  Volume& volume_;
  BulkEditor* const editor_;
  const View view_;
  const Tree past_;
  const RestoreOptions& options_;
  const TellRestored& tell_;
  std::vector<Item> items_;
  std::vector<Item> directories_;
  std::map<Ino, Ino> linked_;
};

}  // namespace

Status restore(WritableVolume& volume, const RestoreOptions& options, const Progress& progress,
               const TellRestored& tell) {
  // These keep cleaning and sealing from dropping the contents that are being brought back.
  const auto lock = TRY(volume.maintainer().take(progress));
  const auto hold = volume.committer().hold_history();
  return Restorer(volume, &volume.bulk_editor(), TRY(volume.reader().view_at(options.commit)),
                  options, tell)
      .run(progress);
}

Status preview_restore(Volume& volume, const RestoreOptions& options, const Progress& progress,
                       const TellRestored& tell) {
  return Restorer(volume, nullptr, TRY(volume.reader().view_at(options.commit)), options, tell)
      .run(progress);
}

}  // namespace packfs

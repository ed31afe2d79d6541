#include "packer/history/restore.h"

#include <algorithm>

#include "index/tree/tree_builder.h"

namespace packfs {
namespace {

// Writers wait while a batch is committed.
constexpr size_t kRestoreBatchBytes = 4 * kMiB;
constexpr size_t kRestoreItemBytes = 400;  // without its path

struct Item {
  std::string destination;
  Inode inode;            // as it was
  bool ancestor = false;  // of what was asked for: made if it is missing, and else left alone
};

// Puts items into one commit.
class Batch {
 public:
  Batch(const Tree& past, Overlay& overlay, Time time, const RestoreOptions& options, bool dry_run,
        std::map<Ino, Ino>& linked)
      : past_(past),
        live_(overlay),
        builder_(overlay, time),
        options_(options),
        dry_run_(dry_run),
        linked_(linked) {}

  Result<Restored> put(const Item& item) {
    const Inode& old = item.inode;
    if (item.destination.empty())
      return old.is_directory() ? Restored::kUnchanged : Restored::kInTheWay;
    const auto parent = TRY(builder_.find_directory(directory_of(item.destination)));
    // A dry run keeps nothing from one batch to the next.
    if (!parent) {
      return dry_run_ && !TRY(builder_.find(directory_of(item.destination))) ? Restored::kCreated
                                                                             : Restored::kInTheWay;
    }
    const std::string name(base_name(item.destination));
    const auto present = TRY(live_.find_child(*parent, name));
    if (present) {
      const bool replace = options_.overwrite && !item.ancestor;
      if (TRY(is_same(old, *present))) {
        if (!old.is_directory() && old.links > 1) linked_.try_emplace(old.ino, present->ino);
        return Restored::kUnchanged;
      }
      if (present->is_directory() && old.is_directory()) {
        if (!replace) return Restored::kUnchanged;
        TRY(builder_.set_attributes(*present, old, TRY(xattrs_of(past_, old))));
        return Restored::kOverwritten;
      }
      if (!replace || (present->is_directory() && present->size > 0)) return Restored::kInTheWay;
      TRY(builder_.remove(*parent, name, *present));
    }
    TRY(create(old, *parent, name));
    return present ? Restored::kOverwritten : Restored::kCreated;
  }

  Status set_times(const Item& item) {
    if (const auto present = TRY(builder_.find(item.destination))) {
      TRY(builder_.apply(change::SetAttributes{
          .ino = present->ino, .atime = item.inode.atime, .mtime = item.inode.mtime}));
    }
    return {};
  }

 private:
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
        TRY(builder_.apply(change::HardLink{target->ino, parent, name}));
        return {};
      }
    }
    Inode made = TRY(builder_.create(parent, name, old));
    if (!old.is_directory() && old.links > 1) linked_[old.ino] = made.ino;
    for (const Extent& extent : TRY(past_.extents(old)))
      made = TRY(builder_.apply(change::Write{made.ino, extent}));
    TRY(builder_.set_attributes(made, old, TRY(xattrs_of(past_, old))));
    return {};
  }

  const Tree& past_;
  const Tree live_;
  TreeBuilder builder_;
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
    const Inode restored = TRY(top);
    items_.push_back({options_.destination, restored});
    uint64_t bytes = 0;
    std::optional<std::string> unreadable;
    TRY(past_.walk(
        top->ino, options_.destination, [&](auto& path, Link, const Inode& inode) -> Result<bool> {
          if (path.size() > kMaxPathBytes) {
            return fail(
                ENAMETOOLONG,
                "a path below '{}' is over {} bytes; restore what is deeper to a place of its own",
                printable(options_.path), kMaxPathBytes);
          }
          if (inode.ino == kUnreadableIno) {
            unreadable = directory_of(path);
            return false;
          }
          items_.push_back({path, inode});
          batch_bytes_ += kRestoreItemBytes + path.size();
          if (batch_bytes_ >= kRestoreBatchBytes) TRY(commit(/*last=*/false));
          TRY(progress("restoring", bytes += inode.allocated, 0));
          return true;
        }));
    TRY(commit(/*last=*/true));
    if (!unreadable) return {};
    return fail(
        kDamaged,
        "some files for '/{}' are damaged, and only the others were restored; run 'packfs check'",
        printable(*unreadable));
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
    batch_bytes_ = 0;
    return {};
  }

  Volume& volume_;
  BulkEditor* const editor_;
  const View view_;
  const Tree past_;
  const RestoreOptions& options_;
  const TellRestored& tell_;
  std::vector<Item> items_;
  size_t batch_bytes_ = 0;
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

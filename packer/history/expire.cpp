#include "packer/history/expire.h"

#include "index/tree/tree_builder.h"
#include "packer/history/partition_date.h"

namespace packfs {
namespace {

// Writers wait while a batch is committed.
constexpr size_t kExpiryBatchBytes = 8 * kMiB;
constexpr size_t kExpiryItemBytes = 400;  // without its path

std::string rule_key(const std::string& path) { return std::string(keys::kExpiryRules) + path; }

class Expirer {
 public:
  // With no editor it only tells.
  Expirer(Volume& volume, BulkEditor* editor, const ExpiryRule& rule, const TellExpired& tell)
      : volume_(volume),
        editor_(editor),
        rule_(rule),
        tell_(tell),
        cutoff_(volume.now().seconds - static_cast<int64_t>(rule.older_than_seconds)) {}

  Status run(const Progress& progress) {
    const State::Pointer state = volume_.state();
    const Tree tree(*state);
    const Inode top = TRY(tree.resolve(rule_.path));
    if (!top.is_directory()) return fail(ENOTDIR, "'{}' is not a directory", printable(rule_.path));
    open_.push_back({{rule_.path, top}, is_old_partition(rule_.path)});
    TRY(tree.walk(top.ino, rule_.path,
                  [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
                    if (path.size() > kMaxPathBytes || inode.ino == kUnreadableIno) return false;
                    while (open_.back().item.inode.ino != link.parent) TRY(leave());
                    const bool in_old_partition = open_.back().in_old_partition;
                    if (inode.is_directory()) {
                      open_.push_back({{path, inode}, in_old_partition || is_old_partition(path)});
                    } else if (in_old_partition || is_old(inode)) {
                      TRY(doom({path, inode}));
                    }
                    TRY(progress("expiring", 0, 0));
                    return true;
                  }));
    while (open_.size() > 1) TRY(leave());
    return commit();
  }

 private:
  struct Item {
    std::string path;
    Inode inode;
  };
  struct Directory {
    Item item;
    bool in_old_partition = false;
    uint64_t doomed_entries = 0;
  };

  bool is_old(const Inode& inode) const {
    return (rule_.by == ExpiryRule::By::kArrival && inode.arrived_seconds < cutoff_) ||
           (rule_.by == ExpiryRule::By::kMtime && inode.mtime.seconds < cutoff_);
  }

  bool is_old_partition(const std::string& path) const {
    return rule_.by == ExpiryRule::By::kPartition &&
           partition_end(path).value_or(INT64_MAX) <= cutoff_;
  }

  Status leave() {
    Directory left = std::move(open_.back());
    open_.pop_back();
    const bool emptied = left.doomed_entries == left.item.inode.size;
    return emptied && (left.in_old_partition || is_old(left.item.inode))
               ? doom(std::move(left.item))
               : Status();
  }

  Status doom(Item item) {
    ++open_.back().doomed_entries;
    if (editor_ == nullptr) return tell_(item.path, item.inode);
    doomed_bytes_ += kExpiryItemBytes + item.path.size();
    doomed_.push_back(std::move(item));
    return doomed_bytes_ < kExpiryBatchBytes ? Status() : commit();
  }

  // The tree has moved on since the walk began, so each item is looked at again.
  static Result<bool> remove(TreeBuilder& tree, const Item& item) {
    const auto inode = TRY(tree.find(item.path));
    if (!inode || inode->ino != item.inode.ino) return false;
    if (inode->is_directory() ? inode->size > 0
                              : inode->mtime != item.inode.mtime ||
                                    inode->arrived_seconds != item.inode.arrived_seconds) {
      return false;
    }
    TRY(tree.remove(*TRY(tree.find_directory(directory_of(item.path))),
                    std::string(base_name(item.path)), *inode));
    return true;
  }

  Status commit() {
    if (doomed_.empty()) return {};
    std::vector<const Item*> removed;
    TRY(editor_->commit(CommitKind::kExpire, [&](Overlay& overlay, Time time) -> Status {
      TreeBuilder tree(overlay, time);
      for (const Item& item : doomed_) {
        if (TRY(remove(tree, item))) removed.push_back(&item);
      }
      return {};
    }));
    for (const Item* item : removed) TRY(tell_(item->path, item->inode));
    doomed_.clear();
    doomed_bytes_ = 0;
    return {};
  }

  Volume& volume_;
  BulkEditor* const editor_;
  const ExpiryRule& rule_;
  const TellExpired& tell_;
  const int64_t cutoff_;
  std::vector<Directory> open_;  // from the top down to where the walk is
  std::vector<Item> doomed_;
  size_t doomed_bytes_ = 0;
};

}  // namespace

Status expire(WritableVolume& volume, const ExpiryRule& rule, const Progress& progress,
              const TellExpired& tell) {
  return Expirer(volume, &volume.bulk_editor(), rule, tell).run(progress);
}

Status preview_expiry(Volume& volume, const ExpiryRule& rule, const Progress& progress,
                      const TellExpired& tell) {
  return Expirer(volume, nullptr, rule, tell).run(progress);
}

Status set_standing_rule(WritableVolume& volume, const ExpiryRule& rule) {
  if (!TRY(volume.reader().view().tree().resolve(rule.path)).is_directory()) {
    return fail(ENOTDIR, "'{}' is not a directory", printable(rule.path));
  }
  return volume.committer().commit(CommitKind::kExpire, [&](CommitBuilder& commit) {
    commit.overlay().put(rule_key(rule.path), encode(rule));
    return Status();
  });
}

Status cancel_standing_rule(WritableVolume& volume, const std::string& path) {
  return volume.committer().commit(CommitKind::kExpire, [&](CommitBuilder& commit) -> Status {
    if (TRY(commit.base()->get(rule_key(path))).empty()) {
      return fail(ENOENT, "there is no standing rule for '/{}'", printable(path));
    }
    commit.overlay().erase(rule_key(path));
    return {};
  });
}

Result<std::vector<ExpiryRule>> standing_rules(const Table& state) {
  return all_records<ExpiryRule>(state, keys::kExpiryRules);
}

}  // namespace packfs

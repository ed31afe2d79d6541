// Sealing and the other commits. The order of writes is stated in docs/architecture.md.

#include "base/logging.h"
#include "packer/engine/commit/feed_writer.h"
#include "packer/engine/commit/sealer.h"
#include "packer/engine/volume.h"
#include "packer/replication/uploader.h"

namespace packfs {
namespace {

// Bounds a seal in files, and with it the memory of the overlay and the time of a recovery.
constexpr uint64_t kSealMemoryBytes = 32 * kMiB;

constexpr uint64_t kMostCopiedBytes = kGiB;

}  // namespace

bool Volume::is_full(uint64_t times) const {
  const Unsealed pending = unsealed();
  const std::lock_guard lock(mutex_);
  return pending.bytes >= times * settings_.seal_bytes ||
         pending.memory_bytes >= times * kSealMemoryBytes;
}

Status Volume::seal() {
  if (read_only()) return {};
  const std::lock_guard committing(commit_mutex_);
  return seal_locked();
}

Status Volume::seal_if_due() {
  const auto due = [&] {
    const Unsealed pending = unsealed();
    // A clock that was set back must not hold sealing up.
    const auto age = static_cast<uint64_t>(now().seconds - pending.since.seconds);
    return live_->log()->failure() || is_full(1) ||
           (pending.bytes > 0 && (age >= settings().seal_age_seconds || space_.is_low()));
  };
  return !read_only() && due() ? seal_while(due) : Status();
}

Status Volume::seal_while(const std::function<bool()>& needed) {
  const std::lock_guard committing(commit_mutex_);
  if (!needed()) return {};
  if (seal_failure_ && now().seconds == seal_failed_at_.seconds) return fail(*seal_failure_);
  return seal_locked();
}

Status Volume::seal_locked() {
  const auto attempt = [&]() -> Status {
    TRY(follow_catalog());
    if (unsealed().bytes == 0) return {};
    // The commit does not depend on this sync: it is how the volume gets over a failed one.
    std::ignore = sync();
    {
      const LiveTree::Cut cut = TRY(live_->cut());
      if (Status sealed = seal_cut(cut); !sealed) {
        live_->uncut(cut);
        return sealed;
      }
    }
    return follow_catalog();
  };
  space_.release_seal_room();
  Status sealed = attempt();
  if (sealed.failed_with(ENOSPC) && space_.drop_ballast()) sealed = attempt();

  const std::lock_guard lock(mutex_);
  seal_failure_ = sealed ? std::nullopt : std::optional(sealed.error());
  seal_failed_at_ = now();
  return sealed;
}

Status Volume::seal_cut(const LiveTree::Cut& cut) {
  CommitBuilder draft(catalog_->state(), CommitKind::kSeal, now());
  draft.head().log_position = cut.position;
  for (const auto& [key, value] : cut.changes->edits()) draft.overlay().put(key, value);
  TRY(record_feed(draft, settings().keep_feed_seconds > 0));
  // In an outage, copying would wait for the network.
  const uint64_t copy_budget =
      uploader_ && uploader_->failure()
          ? 0
          : std::min(kMostCopiedBytes, TRY(space_.available(unsealed().bytes)).free_bytes);
  const Sealed sealed = TRY(pack_unsealed(*catalog_, draft, cut.log, settings(), copy_budget));
  if (!sealed.lost_in.empty()) {
    damaged_log_end_ = cut.position;
    const std::lock_guard lock(mutex_);
    untold_losses_.insert(sealed.lost_in.begin(), sealed.lost_in.end());
    untold_losses_.insert(kAnyFile);
    has_lost_data_ = true;
  }
  return publish(draft);
}

Status Volume::publish(CommitBuilder& draft) {
  TRY(draft.finish(settings().keeps_history() || !history_hold_.expired()));
  return catalog_->publish(draft);
}

// Only what a published commit covers is let go, and only once the live tree has moved onto it.
Status Volume::follow_catalog() {
  const State::Pointer state = catalog_->state();
  if (uploader_) uploader_->wake();
  TRY(live_->rebase(state));
  if (!catalog_->has_uncertain_commit()) tree_in_doubt_ = false;
  TRY(live_->log()->drop_before(state->head().log_position, damaged_log_end_ > 0));
  if (state->head().log_position >= damaged_log_end_) damaged_log_end_ = 0;
  for (const ContainerId id : TRY(catalog_->collect())) reader_->forget(id);
  return space_.resize(settings_.block_bytes);
}

Status Volume::with_catalog(const std::function<Status(CommittedState&)>& work) {
  if (read_only()) return fail(EROFS, "{} is open read-only", directory_.path());
  const std::lock_guard committing(commit_mutex_);
  const Status worked = work(*catalog_);
  const Status followed = follow_catalog();
  return worked ? followed : worked;
}

Status Volume::commit(CommitKind kind, const std::function<Status(CommitBuilder&)>& edit) {
  const auto attempt = [&]() -> Status {
    CommitBuilder draft(catalog_->state(), kind, now());
    TRY(edit(draft));
    return draft.overlay().edits().empty() ? Status() : publish(draft);
  };
  return with_catalog([&](CommittedState&) {
    const Status committed = attempt();
    return committed.failed_with(ENOSPC) && space_.drop_ballast() ? attempt() : committed;
  });
}

Status Volume::commit_exclusively(CommitKind kind, const Edit& edit,
                                  const std::function<Status(CommitBuilder&)>& add_contents,
                                  std::vector<std::string>& stale_keys) {
  const std::lock_guard committing(commit_mutex_);
  TRY(seal_locked());  // most of it, while writers still run
  const std::lock_guard appending(append_mutex_);
  TRY(seal_locked());
  CommitBuilder draft(catalog_->state(), kind, now());
  TRY(edit(draft.overlay(), now()));
  if (draft.overlay().edits().empty()) return {};
  std::vector<std::string> keys;
  const Ino first_new = TRY(Tree(*draft.base()).totals()).next_id;
  for (const auto& [key, value] : draft.overlay().edits()) {
    if (keys::parse_tree(key).ino < first_new) keys.push_back(key);
  }
  TRY(record_feed(draft, settings().keep_feed_seconds > 0));
  if (add_contents) TRY(add_contents(draft));
  Status published = publish(draft);
  tree_in_doubt_ = true;
  if (published) stale_keys = std::move(keys);
  log_failure(follow_catalog());
  return published;
}

Status Volume::commit_changes(CommitKind kind, bool dry_run, const Edit& edit,
                              const std::function<Status(CommitBuilder&)>& add_contents) {
  if (dry_run) {
    const View live = view();
    Overlay scratch(live.shared_table());
    return edit(scratch, now());
  }
  if (read_only()) return fail(EROFS, "{} is open read-only", directory_.path());
  std::vector<std::string> stale_keys;
  TRY(commit_exclusively(kind, edit, add_contents, stale_keys));
  for (const std::string& key : stale_keys) {
    const keys::TreeKey stale = keys::parse_tree(key);
    if (invalidator_ && stale.part == keys::Part::kName) invalidator_(stale.ino, stale.name());
    if (invalidator_ && stale.part == keys::Part::kInode) invalidator_(stale.ino, {});
  }
  log_failure(reclaim_orphans(/*release_all=*/false));
  return {};
}

std::shared_ptr<void> Volume::hold_history() {
  const std::lock_guard committing(commit_mutex_);
  std::shared_ptr<void> hold = history_hold_.lock();
  if (!hold) history_hold_ = hold = std::make_shared<char>();
  return hold;
}

Status Volume::tidy() {
  const auto mend = [](CommittedState& catalog) { return catalog.mend_index(); };
  TRY(with_catalog(mend));
  // The first round lets go of the old index; only then can it be replaced.
  return catalog_->index_is_sound() ? Status() : with_catalog(mend);
}

}  // namespace packfs

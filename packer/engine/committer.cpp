#include "packer/engine/committer.h"

#include "base/logging.h"
#include "packer/engine/commit/feed_writer.h"
#include "packer/engine/commit/leaf_writer.h"
#include "packer/engine/commit/sealer.h"
#include "packer/engine/commit/stepwise_commit.h"

namespace packfs {

bool Committer::is_full(uint64_t times) const {
  // Bounds a seal in files, and with it the memory of the overlay and the time of a recovery.
  constexpr uint64_t kSealMemoryBytes = 32 * kMiB;
  const Unsealed pending = parts_.live.unsealed();
  return pending.bytes >= times * parts_.settings.get(&Settings::seal_bytes) ||
         pending.memory_bytes >= times * kSealMemoryBytes;
}

Status Committer::seal() {
  const std::lock_guard lock(mutex_);
  return seal_locked();
}

Status Committer::seal_if_due() {
  const auto due = [&] {
    const Unsealed pending = parts_.live.unsealed();
    // A clock that was set back must not hold sealing up.
    const auto age = static_cast<uint64_t>(parts_.clock().seconds - pending.since.seconds);
    return parts_.writer.failure() || is_full(1) ||
           (pending.bytes > 0 &&
            (age >= parts_.settings.get(&Settings::seal_age_seconds) || parts_.space.is_low()));
  };
  return due() ? seal_if(due) : Status();
}

Status Committer::seal_if(const std::function<bool()>& needed) {
  const std::lock_guard lock(mutex_);
  if (!needed()) return {};
  if (!last_seal_ && parts_.clock().seconds == last_seal_at_.seconds) return last_seal_;
  return seal_locked();
}

Status Committer::reclaim_orphans() {
  return parts_.writer.reclaim_orphans([&] { return is_full(1) ? seal() : Status(); });
}

Status Committer::seal_locked() {
  const auto attempt = [&]() -> Status {
    TRY(move_to_last_commit());
    parts_.writer.reclaim_released();
    if (parts_.live.unsealed().bytes == 0) return {};
    // The commit does not depend on this sync: it is how the volume gets over a failed one.
    std::ignore = parts_.writer.sync();
    TRY(seal_cut(TRY(parts_.writer.cut())));
    return move_to_last_commit();
  };
  parts_.space.release_seal_room();
  last_seal_ = attempt();
  if (last_seal_.failed_with(ENOSPC) && parts_.space.drop_ballast()) last_seal_ = attempt();
  last_seal_at_ = parts_.clock();
  parts_.health.report("sealing", last_seal_);
  return last_seal_;
}

Status Committer::seal_cut(const TreeWriter::Cut& cut) {
  constexpr uint64_t kMostCopiedBytes = kGiB;
  const Settings settings = parts_.settings.current();
  CommitBuilder commit(parts_.committed.state(), CommitKind::kSeal, parts_.clock());
  commit.head().log_position = cut.position;
  for (const auto edits = cut.changes->seek_edits({}, {}); TRY(edits->next());) {
    commit.overlay().put(std::string(edits->key()), std::string(edits->value()));
  }
  TRY(record_feed(commit, settings));
  // In an outage, copying would wait for the network.
  const uint64_t copy_budget =
      parts_.replication.failure()
          ? 0
          : std::min(kMostCopiedBytes,
                     TRY(parts_.space.available(parts_.live.unsealed().bytes)).free_bytes);
  const Sealed sealed =
      TRY(pack_unsealed(parts_.committed, commit, cut.log, settings, copy_budget));
  if (!sealed.lost_in.empty()) {
    damaged_log_end_ = cut.position;
    parts_.health.report_lost_data(sealed.lost_in);
  }
  return publish(commit);
}

Result<Pins::Pin> Committer::finish(CommitBuilder& commit) {
  const Settings settings = parts_.settings.configured();
  TRY(commit.finish(settings.keeps_history() || !history_hold_.expired()));
  const WrittenLeaves leaves = TRY(write_leaves(parts_.committed, commit, settings));
  TRY(store_feed(commit, leaves.fed_slots));
  return leaves.pin;
}

Status Committer::publish(CommitBuilder& commit) {
  const Pins::Pin leaf_object = TRY(finish(commit));
  return parts_.committed.publish(commit);
}

// Only what a published commit covers is let go, and only once the live tree has moved onto it.
Status Committer::move_to_last_commit() {
  const State::Pointer state = parts_.committed.state();
  parts_.replication.wake();
  TRY(parts_.writer.rebase(state));
  if (!parts_.committed.has_uncertain_commit()) parts_.writer.set_in_doubt(false);
  TRY(parts_.writer.drop_sealed_log(/*keep_files=*/damaged_log_end_ > 0));
  if (state->head().log_position >= damaged_log_end_) damaged_log_end_ = 0;
  for (const ContainerId id : TRY(parts_.committed.collect())) parts_.reader.forget(id);
  return parts_.space.resize(parts_.settings.get(&Settings::block_bytes));
}

Status Committer::between_commits(const std::function<Status(CommittedState&)>& work) {
  const std::lock_guard lock(mutex_);
  const Status worked = work(parts_.committed);
  const Status moved = move_to_last_commit();
  return worked ? moved : worked;
}

Status Committer::commit(CommitKind kind, const Build& build) {
  const auto attempt = [&]() -> Status {
    CommitBuilder commit(parts_.committed.state(), kind, parts_.clock());
    TRY(build(commit));
    return commit.is_empty() ? Status() : publish(commit);
  };
  return between_commits([&](CommittedState&) {
    const Status done = attempt();
    return done.failed_with(ENOSPC) && parts_.space.drop_ballast() ? attempt() : done;
  });
}

Status Committer::exclusively(const std::function<Status(bool& publishes)>& work) {
  const std::lock_guard lock(mutex_);
  TRY(seal_locked());  // most of it, while writers still run
  const auto paused = parts_.writer.pause();
  TRY(seal_locked());
  bool publishes = false;
  Status outcome = work(publishes);
  if (publishes) {
    parts_.writer.set_in_doubt(true);
    log_failure(move_to_last_commit());
  }
  return outcome;
}

Status Committer::commit_exclusively(CommitKind kind, const Build& build) {
  return exclusively([&](bool& publishes) -> Status {
    CommitBuilder commit(parts_.committed.state(), kind, parts_.clock());
    TRY(build(commit));
    publishes = !commit.is_empty();
    return publishes ? publish(commit) : Status();
  });
}

Status Committer::commit_in_steps(CommitKind kind, const StoreDirectory& directory,
                                  const Steps& steps) {
  return exclusively([&](bool& publishes) -> Status {
    StepwiseCommit commit(parts_.committed, directory, kind, parts_.clock());
    TRY(steps([&](const Build& build) -> Status {
      CommitBuilder step = commit.next_step();
      TRY(build(step));
      return step.is_empty() ? Status() : commit.add(step, TRY(finish(step)));
    }));
    publishes = !commit.is_empty();
    return publishes ? commit.publish() : Status();
  });
}

std::shared_ptr<void> Committer::hold_history() {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<void> hold = history_hold_.lock();
  if (!hold) history_hold_ = hold = std::make_shared<char>();
  return hold;
}

}  // namespace packfs

#include "packer/engine/tree_writer.h"

#include <algorithm>

#include "base/exceptions.h"
#include "base/logging.h"

namespace packfs {

constexpr size_t kReclaimedTogether = 64;

bool adds_data(const Change& change) {
  if (const auto* write = std::get_if<change::Write>(&change))
    return write->extent.content != kNoContent;
  if (const auto* set = std::get_if<change::SetXattr>(&change)) return set->value.has_value();
  return std::holds_alternative<change::Create>(change) ||
         std::holds_alternative<change::HardLink>(change) ||
         std::holds_alternative<change::Adopt>(change);
}

TreeWriter::TreeWriter(LiveTree& live, std::unique_ptr<Log> log, Backlog backlog, SpaceGuard& space,
                       Quota quota, Clock clock, Gate gate)
    : live_(live),
      log_(std::move(log)),
      space_(space),
      quota_(quota),
      clock_(std::move(clock)),
      gate_(std::move(gate)),
      backlog_(std::move(backlog)) {
  live_.set_log(log_->reader());
}

Result<Inode> TreeWriter::apply(Change change, bool hold) {
  return apply_together({std::move(change)}, hold);
}

Result<Inode> TreeWriter::apply_together(std::vector<Change> changes, bool hold,
                                         ChangeTrace* trace) {
  TRY(gate_(changes.front(), 0));
  return append(std::move(changes), {}, hold, trace);
}

Result<uint64_t> TreeWriter::write(Ino ino, uint64_t offset, std::string_view data,
                                   ChangeTrace* trace) {
  uint64_t done = 0;
  while (done < data.size()) {
    const std::string_view piece = data.substr(done, log_format::kMaxDataBytes);
    const Change change = change::Write{ino, {offset + done, piece.size(), kInLog}};
    const Status admitted = gate_(change, piece.size());
    const auto written = admitted ? append({change}, piece, false, trace) : fail(admitted.error());
    if (!written && done == 0) return fail(written.error());
    if (!written) break;
    done += piece.size();
  }
  return done;
}

Result<TreeWriter::Validated> TreeWriter::validate(std::vector<Change> changes, bool has_data,
                                                   std::shared_ptr<const Table> tree,
                                                   uint64_t position) const {
  if (has_data) std::get<change::Write>(changes.front()).extent.content = kInLog | position;
  Validated valid{{clock_(), std::move(changes)}, Overlay(std::move(tree))};
  for (Change& change : valid.transaction.changes) {
    valid.inode = TRY(apply_change(valid.edits, valid.transaction.time, change));
    if (valid.inode.links == 0 && (std::holds_alternative<change::Remove>(change) ||
                                   std::holds_alternative<change::Rename>(change)))
      valid.orphaned.push_back(valid.inode.ino);
  }
  TRY(quota_.admit(valid.edits, valid.inode));
  return valid;
}

// Validating may read the disk, so it is done without the lock. If another change has come between,
// it is done again with the lock, out of the caches that it has just filled.
Result<Inode> TreeWriter::append(std::vector<Change> asked, std::string_view data, bool hold,
                                 ChangeTrace* trace) {
  std::unique_lock lock(mutex_);
  uint64_t position = log_->end();
  const State::Pointer base = live_.base();
  std::shared_ptr<const Table> tree = live_.changes().version();
  lock.unlock();
  auto validated = validate(asked, !data.empty(), std::move(tree), position);
  lock.lock();
  if (in_doubt_) return fail(EIO, "writes are refused until a failed commit is withdrawn");
  if (std::exchange(position, log_->end()) != log_->end() || base != live_.base())
    validated = validate(std::move(asked), !data.empty(), live_.changes().newest(), position);
  if (!validated) return fail(validated.error());
  Transaction& transaction = validated->transaction;
  Overlay& edits = validated->edits;
  Inode& inode = validated->inode;
  edits.move_onto(live_.changes().newest());

  // Before it is logged, or a kill could leave a new orphan that nobody holds.
  KernelReferences& references = live_.references();
  if (hold) references.hold(inode.ino);
  for (const Ino orphan : validated->orphaned) {
    if (references.keeps(orphan)) continue;
    TRY(apply_change(edits, transaction.time,
                     transaction.changes.emplace_back(change::Reclaim{orphan})));
  }

  std::string encoded;
  encoded.reserve(64);
  encode_to(encoded, transaction);
  if (trace != nullptr) {
    trace->position = position;
    trace->ino = inode.ino;
    trace->begun = true;
  }
  const Change& first = transaction.changes.front();
  Status logged = log_->append(encoded, data);
  if (logged.failed_with(ENOSPC) && !adds_data(first) && space_.drop_ballast())
    logged = log_->append(encoded, data);
  if (!logged && trace != nullptr) trace->begun = false;
  if (!logged && hold) references.release(inode.ino, 1);
  TRY(logged);
  without_stopping([&] {
    backlog_.add(transaction.time, {position, std::move(encoded)});
    if (std::holds_alternative<change::Adopt>(first)) references.adopt(inode.ino);
    live_.show(std::move(edits), backlog_, log_->end());
  });
  return std::move(inode);
}

void TreeWriter::release(Ino ino, uint64_t count) {
  if (!live_.references().release(ino, count)) return;
  std::unique_lock lock(mutex_);
  released_.insert(ino);
  if (released_.size() < kReclaimedTogether) return;
  lock.unlock();
  reclaim_released();
}

// After a failure they stay orphans, until the volume is closed or opened.
void TreeWriter::reclaim_released() {
  std::unique_lock lock(mutex_);
  const std::vector<Ino> released(released_.begin(), released_.end());
  released_.clear();
  lock.unlock();
  log_failure(reclaim(released));
}

// One may be gone already, or have a name because its removal could not be logged.
Status TreeWriter::reclaim(std::span<const Ino> candidates) {
  const auto attempt = [&]() -> Status {
    std::vector<Change> changes;
    for (const Ino ino : candidates) {
      const auto inode = TRY(live_.view().tree().find_inode(ino));
      if (inode && inode->links == 0 && !live_.references().keeps(ino))
        changes.emplace_back(change::Reclaim{ino});
    }
    if (!changes.empty()) TRY(append(std::move(changes), {}, false));
    return {};
  };
  if (Status done = attempt(); done || !is_plain(done.error())) return done;
  // Another thread has reclaimed one meanwhile.
  const std::lock_guard lock(mutex_);
  return attempt();
}

Status TreeWriter::reclaim_orphans(const std::function<Status()>& after_each) {
  const std::vector<Ino> orphans = TRY(live_.view().tree().orphans());
  for (size_t at = 0; at < orphans.size(); at += kReclaimedTogether) {
    TRY(reclaim(std::span(orphans).subspan(at, std::min(kReclaimedTogether, orphans.size() - at))));
    TRY(after_each());
  }
  return {};
}

Result<TreeWriter::Cut> TreeWriter::cut() {
  const std::lock_guard lock(mutex_);
  TRY(log_->rotate());
  live_.set_log(log_->reader());
  return Cut{live_.changes().version(), log_->reader(), log_->end()};
}

Status TreeWriter::rebase(const State::Pointer& state) {
  constexpr ptrdiff_t kBatch = 1024;
  constexpr ptrdiff_t kFewEnoughToBlockFor = 64;
  if (live_.base() == state) return {};
  // What these end up holding is large, and is freed after the lock is released.
  Replayed replayed(state);
  const auto old_changes = live_.changes().shared_from_this();

  std::unique_lock lock(mutex_);
  const auto& all = backlog_.transactions();
  ptrdiff_t next =
      std::ranges::lower_bound(all, state->head().log_position, {}, &Backlog::Logged::position) -
      all.begin();
  for (bool last = false; !last;) {
    const ptrdiff_t left = std::ssize(all) - next;
    last = left <= kFewEnoughToBlockFor;
    std::vector batch(all.begin() + next, all.begin() + next + std::min(left, kBatch));
    next += std::ssize(batch);
    if (!last) lock.unlock();
    for (Backlog::Logged& logged : batch)
      TRY(replayed.backlog.replay(std::move(logged), replayed.tree));
    if (!last) lock.lock();
  }
  replayed.log = log_->reader();
  replayed.extent.end = log_->end();
  live_.move_to(replayed);
  std::swap(backlog_, replayed.backlog);
  return {};
}

Status TreeWriter::drop_sealed_log(bool keep_files) {
  Status dropped = log_->drop_before(live_.base()->head().log_position, keep_files);
  live_.set_log(log_->reader());
  return dropped;
}

}  // namespace packfs

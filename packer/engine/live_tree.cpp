#include "packer/engine/live_tree.h"

#include <algorithm>

#include "base/logging.h"

namespace packfs {
namespace {

constexpr uint64_t kLoggedOverheadBytes = 64;

// Returns the transaction's time.
Result<Time> replay(Overlay& overlay, std::string_view encoded) {
  Transaction transaction = TRY(decode<Transaction>(encoded));
  for (Change& change : transaction.changes) TRY(apply_change(overlay, transaction.time, change));
  return transaction.time;
}

}  // namespace

Result<std::unique_ptr<LiveTree>> LiveTree::recover(Disk& disk, const std::string& log_directory,
                                                    State::Pointer state, Options options) {
  std::unique_ptr<LiveTree> live(new LiveTree);
  const uint64_t store_id = state->head().store_id;
  const uint64_t from = state->head().log_position;
  live->overlay_ = std::make_shared<Overlay>(state);
  live->base_ = std::move(state);
  live->log_end_ = from;
  if (options.ignore_log) return live;

  const uint64_t mark = TRY(read_log_mark(disk, log_directory, store_id));
  const LogReader reader =
      TRY(LogReader::open(disk, log_directory, store_id, from,
                          options.read_only ? OpenMode::kRead : OpenMode::kUpdate));
  const auto visit = [&](uint64_t position, const log_format::RecordHead& head) -> Status {
    Overlay edits(live->overlay_);
    const auto time = replay(edits, head.changes);
    if (time) {
      live->overlay_->absorb(std::move(edits));
      live->remember(position, *time, head.changes);
    } else if (options.skip_damage) {
      live->lost_bytes_ += head.record_bytes();
    } else {
      return fail(kDamaged, "the change at position {} of the log cannot be applied: {}", position,
                  time.error().message);
    }
    return {};
  };
  const LogExtent extent = TRY(reader.replay(from, mark, options.skip_damage, visit));
  live->log_end_ = extent.end;
  live->lost_bytes_ += extent.lost_bytes;
  if (options.read_only) {
    live->recovered_log_ = std::make_shared<LogReader>(reader);
  } else {
    live->log_ = TRY(Log::resume(disk, log_directory, store_id, reader, from, extent));
  }
  return live;
}

View LiveTree::view() {
  std::unique_lock lock(mutex_);
  View view(overlay_, {base_, log_ ? log_->reader() : recovered_log_});
  // A reader's table is only ever replaced, and may wait for a network.
  if (!log_) lock.unlock();
  view.lock_ = std::move(lock);
  view.references_ = &references_;
  return view;
}

Unsealed LiveTree::unsealed() const {
  const std::lock_guard lock(mutex_);
  return {log_end_ - base_->head().log_position,
          cut_memory_bytes_ + overlay_->memory_bytes() + logged_memory_bytes_, since_};
}

void LiveTree::remember(uint64_t position, Time time, std::string transaction) {
  if (logged_.empty()) since_ = time;
  logged_memory_bytes_ += kLoggedOverheadBytes + transaction.size();
  logged_.push_back({position, std::move(transaction)});
}

Result<Inode> LiveTree::apply(Time time, Change change, std::string_view data, bool hold) {
  const std::lock_guard lock(mutex_);
  if (!data.empty()) std::get<change::Write>(change).extent.content = kInLog | log_end_;
  Overlay edits(overlay_);
  Inode inode = TRY(apply_change(edits, time, change));
  const bool unlinked = inode.links == 0 && (std::holds_alternative<change::Remove>(change) ||
                                             std::holds_alternative<change::Rename>(change));
  const bool orphaned = unlinked && references_.contains(inode.ino);
  Transaction transaction{time};
  transaction.changes.push_back(std::move(change));
  if (unlinked && !orphaned) {
    TRY(apply_change(edits, time, transaction.changes.emplace_back(change::Reclaim{inode.ino})));
  }

  std::string encoded = encode(transaction);
  TRY(log_->append(encoded, data));
  overlay_->absorb(std::move(edits));
  remember(std::exchange(log_end_, log_->end()), time, std::move(encoded));
  if (orphaned) held_orphans_.insert(inode.ino);
  if (hold) references_.add(inode.ino);
  return inode;
}

bool LiveTree::release(Ino ino, uint64_t count) {
  const std::lock_guard lock(mutex_);
  references_.remove(ino, count);
  return !references_.contains(ino) && held_orphans_.erase(ino) > 0;
}

std::vector<Ino> LiveTree::held() const {
  const std::lock_guard lock(mutex_);
  std::vector<Ino> held = references_.all();
  held.push_back(kRootIno);
  return held;
}

Result<std::vector<Ino>> LiveTree::free_orphans(bool release_all) {
  const std::lock_guard lock(mutex_);
  if (release_all) {
    references_ = {};
    held_orphans_.clear();
  }
  std::vector<Ino> orphans = TRY(Tree(*overlay_).orphans());
  for (const Ino ino : orphans) {
    if (references_.contains(ino)) held_orphans_.insert(ino);
  }
  std::erase_if(orphans, [&](Ino ino) { return references_.contains(ino); });
  return orphans;
}

Result<LiveTree::Cut> LiveTree::cut() {
  const std::lock_guard lock(mutex_);
  TRY(log_->rotate());
  Cut cut{overlay_, log_->reader(), log_end_};
  cut_memory_bytes_ = overlay_->memory_bytes();
  overlay_ = std::make_shared<Overlay>(cut.changes);
  return cut;
}

void LiveTree::uncut(const Cut& cut) {
  const std::lock_guard lock(mutex_);
  cut.changes->absorb(std::move(*overlay_));
  overlay_ = cut.changes;
  cut_memory_bytes_ = 0;
}

size_t LiveTree::first_logged_from(uint64_t position) const {
  return static_cast<size_t>(std::ranges::lower_bound(logged_, position, {}, &Logged::position) -
                             logged_.begin());
}

Status LiveTree::rebase(const State::Pointer& state) {
  constexpr size_t kBatch = 1024;
  constexpr size_t kFewEnoughToBlockFor = 64;
  // What these end up holding is large, and is freed after the lock is released.
  auto overlay = std::make_shared<Overlay>(state);
  State::Pointer base = state;
  std::deque<Logged> logged;

  std::unique_lock lock(mutex_);
  if (base_ == state) return {};
  size_t next = first_logged_from(state->head().log_position);
  uint64_t memory_bytes = 0;
  Time since;
  for (bool last = false; !last;) {
    last = logged_.size() - next <= kFewEnoughToBlockFor;
    size_t done = logged.size();
    for (; next < logged_.size() && logged.size() - done < kBatch; ++next)
      logged.push_back(logged_[next]);
    if (!last) lock.unlock();
    for (; done < logged.size(); ++done) {
      const Time time = TRY(replay(*overlay, logged[done].transaction));
      if (done == 0) since = time;
      memory_bytes += kLoggedOverheadBytes + logged[done].transaction.size();
    }
    if (!last) lock.lock();
  }
  if (!log_) log_end_ = state->head().log_position;  // it follows another writer
  overlay_.swap(overlay);
  base_.swap(base);
  logged_.swap(logged);
  logged_memory_bytes_ = memory_bytes;
  cut_memory_bytes_ = 0;
  since_ = since;
  return {};
}

}  // namespace packfs

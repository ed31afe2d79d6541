#include "packer/engine/live_tree.h"

namespace packfs {

View LiveTree::view() {
  const std::lock_guard lock(mutex_);
  const auto version = changes_->version();
  return {version, {base_, log_}, {.unsealed = version}, &references_};
}

Unsealed LiveTree::unsealed() const {
  const std::lock_guard lock(mutex_);
  return unsealed_;
}

Unsealed LiveTree::measure(const Backlog& backlog, uint64_t log_end) const {
  return {log_end - base_->head().log_position,
          changes_->newest()->memory_bytes() + backlog.memory_bytes(), backlog.since()};
}

void LiveTree::show(Overlay&& edits, const Backlog& backlog, uint64_t log_end) {
  changes_->absorb(std::move(edits));
  const std::lock_guard lock(mutex_);
  unsealed_ = measure(backlog, log_end);
}

void LiveTree::move_to(const Replayed& replayed) {
  // What these end up holding is freed after the lock is released.
  State::Pointer base = replayed.state;
  auto changes = std::make_shared<VersionedOverlay>(replayed.tree);
  std::shared_ptr<const LogReader> log = replayed.log;
  const std::lock_guard lock(mutex_);
  base_.swap(base);
  changes_.swap(changes);
  log_.swap(log);
  unsealed_ = measure(replayed.backlog, replayed.extent.end);
}

void LiveTree::set_log(std::shared_ptr<const LogReader> log) {
  const std::lock_guard lock(mutex_);
  log_.swap(log);
}

}  // namespace packfs

#include "packer/fetching/remote_remover.h"

#include "index/tree/path.h"

namespace packfs {

Status RemoteRemover::remove(const RemoteEntry& file) {
  leave_folders_without(file.path);
  while (pending_.size() >= fetcher_.jobs()) finish_oldest();
  if (failures_in_a_row_ >= kMostFailuresInARow)
    return fail(ECANCELED, "stopped after {} removals in a row had failed", failures_in_a_row_);
  pending_.push_back({file, fetcher_.remove(file)});
  return {};
}

void RemoteRemover::let_go(const RemoteEntry& folder) {
  if (folder.path.empty()) return;
  leave_folders_without(folder.path);
  while (pending_.size() > fetcher_.jobs()) finish_oldest();
  entered_.push_back(folder);
  lost_entry_[folder.path] = false;
}

std::vector<RemovableSource::Removal> RemoteRemover::failures(bool wait) {
  if (wait) leave_folders_without("");
  while (wait && !pending_.empty()) finish_oldest();
  return std::exchange(failures_, {});
}

void RemoteRemover::leave_folders_without(std::string_view path) {
  for (; !entered_.empty() && !is_within(path, entered_.back().path); entered_.pop_back())
    pending_.push_back({std::move(entered_.back())});
}

// An interruption does not cut this short, so that the report says what has gone.
void RemoteRemover::finish_oldest() {
  Pending oldest = std::move(pending_.front());
  pending_.pop_front();
  const std::string& path = oldest.entry.path;
  if (oldest.task.job) {
    const Status removed = oldest.task.outcome.get();
    failures_in_a_row_ = removed.failed_with(EIO) ? failures_in_a_row_ + 1 : 0;
    if (!removed) return failures_.push_back({path, removed.error().message});
  } else {
    const bool lost_entry = lost_entry_[path];
    lost_entry_.erase(path);
    if (!lost_entry || failures_in_a_row_ > 0) return;
    Task<void> task = fetcher_.remove(oldest.entry);
    // It fails for one that is not empty, which is to stay.
    if (!task.outcome.get()) return;
  }
  if (const auto above = lost_entry_.find(directory_of(path)); above != lost_entry_.end())
    above->second = true;
}

}  // namespace packfs

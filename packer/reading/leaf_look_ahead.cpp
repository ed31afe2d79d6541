#include "packer/reading/leaf_look_ahead.h"

#include <utility>

#include "base/exceptions.h"

namespace packfs {
namespace {

// So many leaves are worth waking a thread for. The walk is left that many, lest both decode one.
constexpr uint64_t kBatch = 8;
// Leaves of the default size stay in the cache until the walk has come this far.
constexpr uint64_t kFurthest = 40;

}  // namespace

void LeafLookAhead::note(LeafId id) {
  in_a_row_ = id == std::exchange(last_, id) + 1 ? in_a_row_ + 1 : 0;
  if (in_a_row_ == 0 || in_a_row_ % kBatch != 0) return;
  if (!thread_.joinable()) {
    std::ignore = catching([&] {
      thread_ = std::jthread([this](const auto& stop) { help(stop); });
      return Status();
    });
  }
  {
    const std::lock_guard lock(mutex_);
    if (in_a_row_ == kBatch || next_ < id + kBatch) next_ = id + kBatch;
    end_ = id + kFurthest;
  }
  offered_.notify_one();
}

void LeafLookAhead::help(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (offered_.wait(lock, stop, [&] { return next_ < end_; }) && !stop.stop_requested()) {
    const LeafId id = next_++;
    lock.unlock();
    const bool opened = catching([&] { return leaves_.open(id); }).has_value();
    lock.lock();
    // Its neighbours would fail alike, and on a remote store slowly.
    if (!opened) next_ = end_;
  }
}

}  // namespace packfs

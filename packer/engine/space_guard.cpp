#include "packer/engine/space_guard.h"

#include <algorithm>

namespace packfs {
namespace {

constexpr uint64_t kCreditBytes = 256 * kKiB;
constexpr uint64_t kMostBallastBytes = 32 * kMiB;

}  // namespace

Status SpaceGuard::resize(uint64_t block_bytes) {
  const DiskSpace space = TRY(directory_.disk().space(directory_.path()));
  most_container_bytes_ = std::max(space.total_bytes / 16, 64 * kKiB);
  reserve_bytes_ = container_bytes(block_bytes) + std::min(64 * kMiB, space.total_bytes / 16) +
                   2 * directory_.disk().bytes_in(directory_.index_path());
  return {};
}

Result<DiskSpace> SpaceGuard::available(uint64_t unsealed_bytes) const {
  DiskSpace space = TRY(directory_.disk().space(directory_.path()));
  space.free_bytes += seal_room_bytes_;
  space.free_bytes -= std::min(space.free_bytes, reserve_bytes_ + unsealed_bytes);
  return space;
}

bool SpaceGuard::admits(uint64_t bytes, uint64_t unsealed_bytes) {
  const uint64_t cost = 2 * bytes;  // once in the log, once in a container
  const std::lock_guard lock(mutex_);
  if (credit_bytes_ < cost) {
    // If the disk cannot be measured, the write itself will tell.
    const auto space = available(unsealed_bytes);
    credit_bytes_ = std::min(space ? space->free_bytes : UINT64_MAX, cost + kCreditBytes);
  }
  if (credit_bytes_ < cost) return false;
  credit_bytes_ -= cost;
  if (ballast_) occupy_seal_room(bytes);
  return true;
}

// In few pieces, as each is an open file. The ballast makes up for what is lacking in between.
void SpaceGuard::occupy_seal_room(uint64_t bytes) {
  seal_room_lacks_bytes_ += bytes;
  if (seal_room_lacks_bytes_ < std::max(ballast_bytes_ / 2, seal_room_bytes_ / 64)) return;
  const uint64_t lacking = std::exchange(seal_room_lacks_bytes_, 0);
  if (const auto piece = directory_.disk().occupy(directory_.path(), lacking)) {
    seal_room_.push_back(*piece);
    seal_room_bytes_ += lacking;
  }
}

void SpaceGuard::release_seal_room() {
  std::vector<std::shared_ptr<File>> closing;  // with no lock held
  const std::lock_guard lock(mutex_);
  closing.swap(seal_room_);
  seal_room_bytes_ = seal_room_lacks_bytes_ = 0;
}

bool SpaceGuard::is_low() const {
  const auto space = available(0);
  return space && space->free_bytes < reserve_bytes_ / 2;
}

void SpaceGuard::take_ballast() {
  const std::lock_guard lock(mutex_);
  if (ballast_) return;
  const auto space = available(0);
  if (!space || space->free_bytes < reserve_bytes_) return;
  ballast_bytes_ = std::min(kMostBallastBytes, space->total_bytes / 32);
  ballast_ = directory_.disk().occupy(directory_.path(), ballast_bytes_).value_or(nullptr);
}

bool SpaceGuard::drop_ballast() {
  const std::lock_guard lock(mutex_);
  credit_bytes_ = 0;
  return std::exchange(ballast_, nullptr) != nullptr;
}

}  // namespace packfs

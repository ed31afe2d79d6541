#include "base/hot_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <utility>

namespace packfs {

void HotFile::note_read(int descriptor) {
  // What a disk reads in sequence in the time of one scattered read.
  constexpr int64_t kPieceBytes = 256 << 10;
  constexpr int64_t kFewestReads = 8;
  constexpr std::chrono::seconds kMemory(10);
  const auto now = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  if (now - since_ > kMemory) {
    since_ = now;
    reads_ = fetched_ = 0;
  }
  if (++reads_ < kFewestReads) return;
  if (struct stat status{}; reads_ == kFewestReads && fstat(descriptor, &status) == 0)
    size_ = status.st_size;
  if (reads_ * kPieceBytes < size_ || fetched_ >= size_) return;
  const int64_t from = std::exchange(fetched_, fetched_ + 4 * kPieceBytes);
  lock.unlock();
  // The kernel takes no more than its own window at a time.
  for (int64_t at = from; at < from + 4 * kPieceBytes; at += kPieceBytes / 2)
    posix_fadvise(descriptor, at, kPieceBytes / 2, POSIX_FADV_WILLNEED);
}

}  // namespace packfs

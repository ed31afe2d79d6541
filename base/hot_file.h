#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

namespace packfs {

// Notices when a file is read so often that fetching all of it would have cost the disk no more.
// From then on each read has the kernel fetch another piece. Thread-safe.
class HotFile {
 public:
  void note_read(int descriptor);

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point since_;
  int64_t reads_ = 0;
  int64_t size_ = 0;
  int64_t fetched_ = 0;
};

}  // namespace packfs

#pragma once

#include <condition_variable>
#include <thread>

#include "packer/upkeep/housekeeper.h"

namespace packfs {

// The threads that keep a mounted volume synced, sealed, repacked and scrubbed. Failures are
// logged, shown in its health, and retried. Destroying it cancels upkeep, but waits for a seal.
class Background {
 public:
  explicit Background(WritableVolume& volume);
  ~Background();

 private:
  using Duration = std::chrono::steady_clock::duration;

  // Returns false if it is time to stop.
  bool sleep(Duration duration);
  void repeat(Duration interval, Duration after_failure, const std::function<Status()>& work);
  Status keep_house();
  Status pace(std::string_view stage, uint64_t done_bytes);
  Status scrub();
  Status mend();

  WritableVolume& volume_;
  Housekeeper housekeeper_;
  uint64_t paced_bytes_ = 0;
  std::chrono::steady_clock::time_point paced_at_;

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace packfs

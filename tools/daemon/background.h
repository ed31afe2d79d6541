#pragma once

#include <condition_variable>
#include <thread>

#include "packer/upkeep/housekeeper.h"

namespace packfs {

// The threads that keep a mounted volume synced, sealed, repacked and scrubbed. Failures are
// logged and retried. Destroying it interrupts a repack, but waits for a seal.
class Background {
 public:
  explicit Background(Volume& volume);
  ~Background();

  // What keeps going wrong in upkeep, as sentences.
  std::vector<std::string> problems() const;

 private:
  using Duration = std::chrono::steady_clock::duration;

  // Returns false if it is time to stop.
  bool sleep(Duration duration);
  void repeat(Duration interval, Duration after_failure, const std::function<Status()>& work);
  Status keep_house();
  Status pace(std::string_view stage, uint64_t done_bytes);
  Status scrub();

  Volume& volume_;
  Housekeeper housekeeper_;
  uint64_t paced_bytes_ = 0;
  std::chrono::steady_clock::time_point paced_at_;

  mutable std::mutex mutex_;
  std::condition_variable stop_requested_;
  std::atomic<bool> stopping_ = false;
  std::vector<std::string> problems_;
  Status scrubbed_;
  std::vector<std::jthread> threads_;
};

// All that makes a store unhealthy, as sentences. `background` may be null.
std::vector<std::string> problems_of(Volume& volume, const Background* background);

}  // namespace packfs

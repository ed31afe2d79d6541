#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "base/descriptor.h"
#include "fusefs/keeper/request_slots.h"
#include "fusefs/request_meter.h"

struct fuse_session;

namespace packfs {

// Serves a FUSE session. One thread, the leader, polls briefly and answers each request itself,
// which saves the wake-ups that make FUSE slow. When a request keeps it for over a millisecond, or
// it steps aside, a standby thread takes the lead. Idle, all of them sleep.
class ServingLoop {
 public:
  // `meter` may be null; then no request is timed.
  ServingLoop(fuse_session* session, RequestSlots& slots, RequestMeter* meter);
  // Stops serving, once the requests under way are answered.
  ~ServingLoop();

  // Becomes readable when the filesystem has been unmounted.
  int ended_fd() const { return ended_.get(); }

  // For a request handler that is about to block.
  static void step_aside();
  // The one that the calling handler serves.
  static RequestSlot& request();

 private:
  void work();
  // Returns false when it is time to stop.
  bool wait_for_lead();
  void lead();
  void give_way();
  bool receive(RequestSlot& slot);
  void answer(RequestSlot& slot);
  void end();

  fuse_session* const session_;
  RequestSlots& slots_;
  RequestMeter* const meter_;
  const Descriptor ended_;
  const bool polls_;
  std::chrono::steady_clock::time_point gives_way_from_;  // the leader's

  // Odd while the leader answers a request. Whoever makes it even again leads.
  std::atomic<uint64_t> ticket_ = 1;
  std::atomic<bool> standby_asleep_ = false;
  std::atomic<bool> stopping_ = false;

  std::mutex standby_mutex_;  // held by the one standby; spare threads wait for it
  std::mutex mutex_;
  std::condition_variable wake_standby_;
  uint64_t abandoned_ticket_ = 1;
  size_t spare_threads_ = 1;
  std::vector<std::thread> threads_;
};

}  // namespace packfs

#include "fusefs/serving_loop.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <array>

#include "base/exceptions.h"
#include "base/logging.h"
#include "fusefs/libfuse_gaps.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollingTime = 50us;
constexpr auto kSlowRequest = 1ms;
constexpr size_t kMostThreads = 256;

thread_local ServingLoop* serving_loop = nullptr;
thread_local uint64_t serving_ticket = 0;
thread_local RequestSlot* serving_slot = nullptr;

// On one CPU, polling only keeps the client from running.
bool has_several_cpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > 1;
}

}  // namespace

ServingLoop::ServingLoop(fuse_session* session, RequestSlots& slots, RequestMeter* meter)
    : session_(session),
      slots_(slots),
      meter_(meter),
      ended_(eventfd(0, EFD_CLOEXEC)),
      polls_(has_several_cpus()) {
  const int fd = fuse_session_fd(session);
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
  allow_parallel_lookups(session);
  // libfuse needs it first. If the kernel has had its answer, it ignores this one.
  if (slots.greeting() != nullptr) answer(*slots.greeting());
  const std::lock_guard lock(mutex_);
  threads_.emplace_back([this] { work(); });
}

ServingLoop::~ServingLoop() {
  end();
  for (std::thread& thread : threads_) thread.join();
}

void ServingLoop::end() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  eventfd_write(ended_.get(), 1);
  wake_standby_.notify_all();
}

void ServingLoop::step_aside() {
  {
    const std::lock_guard lock(serving_loop->mutex_);
    serving_loop->abandoned_ticket_ = std::max(serving_loop->abandoned_ticket_, serving_ticket);
  }
  serving_loop->wake_standby_.notify_one();
}

RequestSlot& ServingLoop::request() { return *serving_slot; }

void ServingLoop::work() {
  serving_loop = this;
  while (wait_for_lead()) {
    lead();
    const std::lock_guard lock(mutex_);
    ++spare_threads_;
  }
}

void ServingLoop::lead() {
  RequestSlot* slot = &slots_.take();
  for (bool leads = true; leads && receive(*slot);) {
    const bool inherited = slot->earlier_workers > 0;
    uint64_t ticket = serving_ticket = ++ticket_;
    if (standby_asleep_) {
      const std::lock_guard lock(mutex_);
      standby_asleep_ = false;
      wake_standby_.notify_one();
    }
    answer(*slot);
    leads = ticket_.compare_exchange_strong(ticket, ticket + 1);
    if (slot->header().opcode != FUSE_INIT) {
      slot->clear();
      if (leads && !inherited) continue;
      slots_.give_back(*slot);
    }
    if (leads) slot = &slots_.take();
  }
}

void ServingLoop::answer(RequestSlot& slot) {
  serving_slot = &slot;
  disguise_tmpfile_as_create(slot.header());
  const fuse_buf request{.size = slot.header().len, .mem = slot.bytes.data()};
  if (meter_ == nullptr) return fuse_session_process_buf(session_, &request);
  const auto started = std::chrono::steady_clock::now();
  fuse_session_process_buf(session_, &request);
  meter_->record(request, std::chrono::steady_clock::now() - started);
}

bool ServingLoop::wait_for_lead() {
  const std::lock_guard standby(standby_mutex_);
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    uint64_t seen = ticket_;
    const bool stepped_aside = wake_standby_.wait_for(
        lock, kSlowRequest, [&] { return stopping_ || abandoned_ticket_ == ticket_; });
    if (stepped_aside) seen = abandoned_ticket_;
    if (seen % 2 == 0) {
      standby_asleep_ = true;
      wake_standby_.wait(lock, [&] { return stopping_ || ticket_ != seen; });
      standby_asleep_ = false;
    } else if (!stopping_ && ticket_.compare_exchange_strong(seen, seen + 1)) {
      if (--spare_threads_ == 0 && threads_.size() < kMostThreads) {
        // If memory is too short for another thread, those that there are must do.
        std::ignore = catching([this] {
          threads_.emplace_back([this] { work(); });
          ++spare_threads_;
          return Status();
        });
      }
      return true;
    }
  }
  return false;
}

// A client's thread may be waiting for this core. But one that computes keeps it for milliseconds,
// and no request can wake a thread that is not asleep. After that, none is let in for a while.
void ServingLoop::give_way() {
  const auto before = std::chrono::steady_clock::now();
  if (before < gives_way_from_) return;
  sched_yield();
  if (std::chrono::steady_clock::now() - before > kSlowRequest) gives_way_from_ = before + 100ms;
}

bool ServingLoop::receive(RequestSlot& slot) {
  const int device = fuse_session_fd(session_);
  const auto deadline = std::chrono::steady_clock::now() + (polls_ ? kPollingTime : 0us);
  while (!stopping_) {
    if (slot.header().len > 0 || ::read(device, slot.bytes.data(), slot.bytes.size()) > 0)
      return true;
    if (errno != EAGAIN && errno != EINTR && errno != ENOENT) {
      if (errno != ENODEV) log_failure(fail_errno("read from", "/dev/fuse"));
      end();
    } else if (std::chrono::steady_clock::now() < deadline) {
      give_way();
    } else {
      std::array<pollfd, 2> waiting{{{device, POLLIN}, {ended_.get(), POLLIN}}};
      poll(waiting.data(), waiting.size(), -1);
    }
  }
  return false;
}

}  // namespace packfs

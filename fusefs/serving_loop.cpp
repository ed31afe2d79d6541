#include "fusefs/serving_loop.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <array>
#include <cstring>

#include "base/exceptions.h"
#include "base/logging.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;

constexpr auto kPollingTime = 50us;
constexpr auto kSlowRequest = 1ms;
constexpr size_t kMostThreads = 256;

thread_local ServingLoop* serving_loop = nullptr;
thread_local uint64_t serving_ticket = 0;

// On one CPU, polling only keeps the client from running.
bool has_several_cpus() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) > 1;
}

}  // namespace

ServingLoop::ServingLoop(fuse_session* session, RequestMeter* meter)
    : session_(session),
      meter_(meter),
      ended_(eventfd(0, EFD_CLOEXEC)),
      polls_(has_several_cpus()) {
  const int fd = fuse_session_fd(session);
  fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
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

void ServingLoop::work() {
  serving_loop = this;
  fuse_buf buffer{};
  while (wait_for_lead()) {
    for (bool leads = true; leads && receive(buffer);) {
      uint64_t ticket = serving_ticket = ++ticket_;
      if (standby_asleep_) {
        const std::lock_guard lock(mutex_);
        standby_asleep_ = false;
        wake_standby_.notify_one();
      }
      answer(buffer);
      leads = ticket_.compare_exchange_strong(ticket, ticket + 1);
    }
    const std::lock_guard lock(mutex_);
    ++spare_threads_;
  }
  free(buffer.mem);
}

void ServingLoop::answer(const fuse_buf& request) {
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

bool ServingLoop::receive(fuse_buf& buffer) {
  const auto deadline = std::chrono::steady_clock::now() + (polls_ ? kPollingTime : 0us);
  while (!stopping_) {
    const int received = fuse_session_receive_buf(session_, &buffer);
    if (received > 0) return true;
    if (received != -EAGAIN && received != -EINTR) {
      if (received < 0)
        log_error(fmt::format("cannot read from /dev/fuse: {}", strerror(-received)));
      end();
    } else if (std::chrono::steady_clock::now() >= deadline) {
      std::array<pollfd, 2> waiting{{{fuse_session_fd(session_), POLLIN}, {ended_.get(), POLLIN}}};
      poll(waiting.data(), waiting.size(), -1);
    }
  }
  return false;
}

}  // namespace packfs

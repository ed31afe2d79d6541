#include "fusefs/keeper/keeper.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>

#include "base/logging.h"
#include "fusefs/keeper/notifier.h"
#include "fusefs/keeper/request_slots.h"
#include "fusefs/keeper/worker_process.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;
using Kind = KeeperMessage::Kind;

constexpr int kMostFailedWorkers = 10;

class Keeper {
 public:
  explicit Keeper(const KeeperPlan& plan) : plan_(plan) {}

  Status run() {
    Status outcome = employ_workers();
    if (kept_.contains(kept::kDevice))
      notifier_.drain(kept_[kept::kDevice].get(), kept_[kept::kRequests].get());
    return outcome;
  }

 private:
  // What is known of the worker that has ended last.
  struct Shift {
    bool served = false;
    bool left = false;
    std::optional<Error> failure;
  };

  Status employ_workers() {
    proven_ = Descriptor(open("/proc/self/exe", O_PATH | O_CLOEXEC));
    for (int failed_in_a_row = 0;; ++earlier_workers_) {
      auto worker =
          successor_ ? *std::exchange(successor_, {}) : start(Descriptor::copy_of(proven_.get()));
      shift_ = {};
      const int status = worker ? watch(*worker) : 0;
      if (!worker) shift_.failure = Error{EIO, "a worker cannot start: " + worker.error().message};
      if (shift_.left && !shift_.failure && status == 0) return {};
      const Error cause = shift_.failure.value_or(Error{EIO, "the worker " + describe_end(status)});
      if (shift_.left || !has_served_) return fail(cause);
      if (successor_) continue;

      if (std::exchange(on_trial_, false)) refusal_ = cause.message;
      failed_in_a_row = worker && has_done_its_part(*worker, status) ? 0 : failed_in_a_row + 1;
      if (failed_in_a_row == kMostFailedWorkers) {
        return fail(EIO, "the mount ends, as {} workers in a row have failed; the last: {}",
                    failed_in_a_row, cause.message);
      }
      log_error(cause.message + "; another takes its place");
      std::this_thread::sleep_for(failed_in_a_row < 2 ? 0ms : 10ms * (1 << failed_in_a_row) / 2);
    }
  }

  // A kill from outside is no fault of the worker's, if it has answered what it inherited.
  bool has_done_its_part(const WorkerProcess& worker, int status) {
    const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    const RequestSlots slots(Descriptor::copy_of(kept_[kept::kRequests].get()));
    return shift_.served && (killed || std::chrono::steady_clock::now() - worker.started > 1min) &&
           std::ranges::none_of(slots.inherited(), &RequestSlot::earlier_workers);
  }

  Result<WorkerProcess> start(Descriptor program) const {
    return WorkerProcess::start(std::move(program), plan_.words, plan_.orders);
  }

  // Sets a worker to work, and returns its wait status.
  int watch(const WorkerProcess& worker) {
    const int channel = worker.channel.get();
    for (const auto& [name, file] : kept_) send_to(channel, {Kind::kKeep, 0, name}, file.get());
    for (const std::string& memo : memos_) send_to(channel, {Kind::kMemo, 0, memo});
    send_to(channel, {Kind::kGo, earlier_workers_, refusal_});
    if (stopping_) kill(worker.pid, SIGTERM);
    while (true) {
      std::array<pollfd, 2> events{{{channel, POLLIN}, {plan_.stop_fd, POLLIN}}};
      poll(events.data(), events.size(), -1);
      if (signalfd_siginfo signal{}; events[1].revents != 0) {
        std::ignore = read(plan_.stop_fd, &signal, sizeof signal);
        stopping_ = true;
        kill(worker.pid, SIGTERM);
      }
      if (events[0].revents == 0) continue;
      auto message = receive_from(channel);
      if (!message) return worker.end();
      hear(worker, std::move(*message));
    }
  }

  void hear(const WorkerProcess& worker, KeeperMessage message) {
    if (message.kind == Kind::kKeep) kept_[message.text] = std::move(message.attached);
    if (message.kind == Kind::kMemo) memos_.push_back(message.text);
    if (message.kind == Kind::kStopping) stopping_ = true;
    if (message.kind == Kind::kFailed)
      shift_.failure = Error{static_cast<int>(message.number), message.text};
    if (message.kind == Kind::kServing) {
      shift_.served = true;
      on_trial_ = false;
      proven_ = Descriptor::copy_of(worker.program.get());
      if (!std::exchange(has_served_, true)) plan_.on_serving();
    }
    if (message.kind == Kind::kLeaving) {
      shift_.left = true;
      std::erase_if(kept_, [](const auto& each) { return each.first != kept::kLock; });
    }
    if (message.kind == Kind::kNotify && kept_.contains(kept::kDevice))
      notifier_.serve(std::move(message.attached), kept_[kept::kDevice].get());
    if (message.kind == Kind::kReplace && !successor_) {
      const Status replaced = replace(worker);
      if (!replaced) send_to(message.attached.get(), {Kind::kFailed, 0, replaced.error().message});
    }
  }

  // A worker that is replaced is simply killed, so there is one way to take over.
  Status replace(const WorkerProcess& worker) {
    if (stopping_) return fail(EBUSY, "the mount is ending");
    successor_ = TRY(start(TRY(open_trusted_program(plan_.installed_program, proven_))));
    on_trial_ = true;
    refusal_.clear();
    log_info("replacing the worker with " + plan_.installed_program);
    kill(worker.pid, SIGKILL);
    return {};
  }

  const KeeperPlan& plan_;
  std::map<std::string, Descriptor> kept_;
  std::vector<std::string> memos_;
  Notifier notifier_;

  Descriptor proven_;  // the program of the last worker that served
  std::optional<WorkerProcess> successor_;
  bool on_trial_ = false;  // a replacement has yet to serve
  std::string refusal_;    // why the last one never did

  Shift shift_;
  uint64_t earlier_workers_ = 0;
  bool has_served_ = false;
  bool stopping_ = false;
};

}  // namespace

Status keep_mount(const KeeperPlan& plan) { return Keeper(plan).run(); }

}  // namespace packfs

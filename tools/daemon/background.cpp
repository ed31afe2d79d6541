#include "tools/daemon/background.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/exceptions.h"
#include "base/logging.h"
#include "packer/integrity/erasure/erase.h"
#include "packer/integrity/healing.h"
#include "packer/integrity/scrub.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

// Not the very lowest: the thread takes locks that others wait for.
void lower_own_priority() {
  constexpr int kNiceness = 10;
  constexpr int kIoWhoThread = 1;
  constexpr int kIoBestEffortLowest = 2 << 13 | 7;
  setpriority(PRIO_PROCESS, static_cast<id_t>(gettid()), kNiceness);
  syscall(SYS_ioprio_set, kIoWhoThread, 0, kIoBestEffortLowest);
}

}  // namespace

Background::Background(WritableVolume& volume) : volume_(volume), housekeeper_(volume) {
  volume_.space().take_ballast();
  threads_.emplace_back(
      [this] { repeat(500ms, 500ms, [this] { return volume_.writer().sync(); }); });
  threads_.emplace_back([this] {
    repeat(250ms, 1s, [this] {
      volume_.writer().reclaim_released();
      return volume_.committer().seal_if_due();
    });
  });
  threads_.emplace_back([this] {
    lower_own_priority();
    repeat(1s, 10s, [this] { return keep_house(); });
  });
  threads_.emplace_back([this] {
    lower_own_priority();
    repeat(1s, 10s, [this] { return scrub(); });
  });
  threads_.emplace_back([this] {
    lower_own_priority();
    repeat(1s, 1min, [this] { return mend(); });
  });
}

Background::~Background() {
  volume_.maintainer().cancel();
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  stop_requested_.notify_all();
}

bool Background::sleep(Duration duration) {
  std::unique_lock lock(mutex_);
  return !stop_requested_.wait_for(lock, duration, [&] { return stopping_.load(); });
}

void Background::repeat(Duration interval, Duration after_failure,
                        const std::function<Status()>& work) {
  std::string last_failure;
  while (sleep(last_failure.empty() ? interval : after_failure)) {
    const Status done = catching(work);
    const std::string failure = done ? "" : done.error().message;
    if (failure != std::exchange(last_failure, failure)) log_failure(done);
  }
}

Status Background::keep_house() {
  volume_.space().take_ballast();
  paced_bytes_ = 0;
  paced_at_ = steady_clock::now();
  Status done =
      housekeeper_.run([this](auto stage, uint64_t bytes, auto) { return pace(stage, bytes); });
  if (done.failed_with(ECANCELED)) done = {};

  volume_.health().report("upkeep", done);
  return done;
}

Status Background::pace(std::string_view stage, uint64_t done_bytes) {
  constexpr uint64_t kStepBytes = 256 * kKiB;
  TRY(volume_.maintainer().still_wanted());
  if (stage != "repacking") return {};
  paced_bytes_ = std::min(paced_bytes_, done_bytes);  // each job counts from zero
  if (done_bytes - paced_bytes_ < kStepBytes) return {};
  const auto moved = static_cast<double>(done_bytes - std::exchange(paced_bytes_, done_bytes));
  while (true) {
    if (!housekeeper_.may_repack()) return fail(ECANCELED);
    const uint64_t rate = volume_.settings().repack_bytes_per_second;
    if (rate == 0 || volume_.maintainer().is_wanted()) break;
    const std::chrono::duration<double> share(moved / static_cast<double>(rate));
    const Duration left = paced_at_ + duration_cast<Duration>(share) - steady_clock::now();
    if (left <= 0s) break;
    if (!sleep(std::min<Duration>(left, 200ms))) return fail(ECANCELED);
  }
  paced_at_ = steady_clock::now();
  return {};
}

Status Background::mend() {
  const Progress progress = [this](auto...) { return volume_.maintainer().still_wanted(); };
  const auto note = [&](const std::string& work, const Status& outcome) {
    Status done = outcome.failed_with(ECANCELED) ? Status() : outcome;
    volume_.health().report(work, done);
    return done;
  };
  const auto heal = [&]() -> Status {
    if (volume_.safeguards().healing().empty()) return {};
    const auto lock = TRY(volume_.maintainer().take(progress));
    return finish_healing(volume_, progress);
  };
  const std::array steps{note("erasing", finish_erasure(volume_, progress)),
                         note("healing", heal()),
                         note("adding parity", complete_parity(volume_, progress))};
  for (const Status& step : steps) TRY(step);
  return {};
}

Status Background::scrub() {
  const auto note = [&](const Status& outcome) {
    volume_.health().report("the scrub", outcome);
    return outcome;
  };
  const Status done = scrub_if_due(volume_, [&](auto, uint64_t bytes, auto) -> Status {
    // In short naps, so that new settings hold at once.
    for (auto owed = static_cast<double>(bytes); !stopping_;) {
      const Settings settings = volume_.settings();
      if (settings.scrub_interval_seconds == 0) break;
      const auto rate = static_cast<double>(settings.scrub_bytes_per_second);
      if (rate == 0 || owed < 1) return note({});
      const std::chrono::duration<double> nap(std::min(owed / rate, 0.2));
      sleep(duration_cast<Duration>(nap));
      owed -= nap.count() * rate;
    }
    return fail(ECANCELED);
  });
  return note(done.failed_with(ECANCELED) ? Status() : done);
}

}  // namespace packfs

#include "fusefs/cache_refresher.h"

#include "base/logging.h"

namespace packfs {

CacheRefresher::CacheRefresher(Filesystem& filesystem, uint64_t interval_seconds)
    : filesystem_(filesystem), follower_(filesystem.volume), interval_seconds_(interval_seconds) {
  if (interval_seconds > 0) thread_ = std::jthread([this](const auto& stop) { follow(stop); });
}

Status CacheRefresher::catch_up() {
  const std::vector<Ino> stale = TRY(follower_.follow(interval_seconds_ > 0));
  const std::lock_guard lock(mutex_);
  if (interval_seconds_ > 0) stale_.insert(stale_.end(), stale.begin(), stale.end());
  return {};
}

bool CacheRefresher::recover(const Error& error) {
  if (is_plain(error) || (error.code != ESTALE && error.code != kDamaged)) return false;
  const Status caught_up = catch_up();
  log_failure(caught_up);
  return caught_up.has_value();
}

void CacheRefresher::follow(const std::stop_token& stop) {
  std::vector<Ino> earlier;
  int last_failure = 0;
  do {
    const Status caught_up = catch_up();
    const int failure = caught_up ? 0 : caught_up.error().code;
    if (failure != std::exchange(last_failure, failure)) log_failure(caught_up);
    std::unique_lock lock(mutex_);
    std::vector<Ino> stale = std::exchange(stale_, {});
    lock.unlock();
    // Each twice, since a reply from the old state may reach the kernel after the first.
    for (const std::vector<Ino>* inodes : {&earlier, &stale}) {
      for (const Ino ino : *inodes) filesystem_.drop_pages(ino, {});
    }
    earlier = std::move(stale);
  } while (sleep_unless_stopped(stop, std::chrono::seconds(interval_seconds_)));
}

}  // namespace packfs

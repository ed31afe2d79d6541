#include "packer/engine/maintainer.h"

#include <chrono>

namespace packfs {

Result<MaintenanceLock> Maintainer::take(const Progress& progress) {
  constexpr std::chrono::milliseconds kPatience{100};
  MaintenanceLock lock(mutex_, std::defer_lock);
  Status wanted;
  ++waiting_;
  // The system clock, because sanitizers do not know the steady clock's timed lock.
  while (wanted && !lock.try_lock_until(std::chrono::system_clock::now() + kPatience)) {
    wanted = cancelled_ ? still_wanted() : progress("waiting for other work", 0, 0);
  }
  --waiting_;
  TRY(wanted);
  return lock;
}

Status Maintainer::still_wanted() const {
  if (cancelled_) return fail(ECANCELED, "the store is being closed");
  return {};
}

}  // namespace packfs

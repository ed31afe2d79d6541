#include "base/clock.h"

#include <ctime>

namespace packfs {

Time system_time() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {now.tv_sec, static_cast<uint32_t>(now.tv_nsec)};
}

}  // namespace packfs

#pragma once

// The local zone. It is the process's own, except on a thread that works for a caller elsewhere.
// A "wall time" is what a clock in the zone shows, counted in seconds as if it were UTC.

#include <cstdint>
#include <vector>

#include "base/coding.h"

namespace packfs {

// A zone as plain data, so that another process can use it without knowing where it came from.
struct TimeZone {
  struct Period {
    int64_t start = 0;
    int64_t offset = 0;  // seconds east of UTC
    PACKFS_FIELDS(start, offset)
  };

  std::vector<Period> periods;  // in order; the first and the last reach on without end
  PACKFS_FIELDS(periods)

  // What TZ or the system says, for the years from 1970 to 2100.
  static TimeZone of_process();
};

// Makes `zone` the local zone of this thread for as long as it lives.
class LocalZoneScope {
 public:
  explicit LocalZoneScope(TimeZone zone);
  LocalZoneScope(const LocalZoneScope&) = delete;
  LocalZoneScope& operator=(const LocalZoneScope&) = delete;
  ~LocalZoneScope();

 private:
  const TimeZone zone_;
  const TimeZone* const outer_;
};

// Seconds east of UTC.
int64_t local_offset(int64_t moment);
// When the clocks show `wall_time`, in order: never if they skip it, twice if they repeat it.
std::vector<int64_t> local_moments(int64_t wall_time);
// When a day or an hour that starts at `wall_time` begins, even if the clocks skip its start.
int64_t local_beginning(int64_t wall_time);

}  // namespace packfs

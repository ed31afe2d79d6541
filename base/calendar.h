#pragma once

// Dates and times as people write them. base/time_zone.h says which zone is the local one.

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace packfs {

// "2h ago", "yesterday 18:00", "2026-12-25", "25 Dec 2026 6:30 pm", "2026-12-25T18:30:00+01:00",
// "@1798200000". The zone is the local one unless it is given; a bare date is the start of that
// day. Gives nothing if the text is no time at all. Fails with EINVAL if it could be two, or is one
// that does not exist.
Result<std::optional<Time>> parse_time(std::string_view text, Time now);

// ISO 8601, in the local zone.
std::string format_time(Time time);

}  // namespace packfs

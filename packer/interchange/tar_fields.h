#pragma once

// How tars write numbers, times and names, as GNU tar has it. What is malformed fails with
// kDamaged.

#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/result.h"

namespace packfs {

// A field of a header block: octal, or GNU's base 256. An empty one is 0.
Result<int64_t> parse_tar_number(std::string_view field);

// Decimal seconds, in which the sign covers the fraction too.
Result<Time> parse_pax_time(std::string_view text);
std::string format_pax_time(Time time);

// Takes "LENGTH KEY=VALUE\n" off the front of `records`.
Result<std::pair<std::string_view, std::string_view>> take_pax_record(std::string_view& records);

// Fit to be part of a pax key. GNU tar undoes the escapes of '%' and '=', and no others.
std::string escape_pax_key(std::string_view name);

}  // namespace packfs

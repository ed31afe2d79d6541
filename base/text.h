#pragma once

// Text as people type and read it. Parsers fail with EINVAL and a message that shows a right form.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace packfs {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;
inline constexpr uint64_t kMinute = 60;
inline constexpr uint64_t kHour = 60 * kMinute;
inline constexpr uint64_t kDay = 24 * kHour;

// Digits only.
Result<uint64_t> parse_number(std::string_view text, int base = 10);
// "128M", "128MiB", "128 mb", "1.5G". Every unit is a power of 1024.
Result<uint64_t> parse_size(std::string_view text);
// Seconds, from "90s", "7d", "1h 30m", "2 weeks". A bare number is seconds.
Result<uint64_t> parse_duration(std::string_view text);
// For where a misreading costs data. It also refuses what people mean in two ways, and names both:
// a bare number other than 0, and an M that may be months, as in "6M" and "1y6m".
Result<uint64_t> parse_unambiguous_duration(std::string_view text);

// Rounded: "1.5 MiB".
std::string format_size(uint64_t bytes);
// These two parse back to the same number.
std::string format_exact_size(uint64_t bytes);
std::string format_duration(uint64_t seconds);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// Leaves out empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
// Of a text file, with any kind of line end, and without its byte-order mark. Keeps empty lines.
std::vector<std::string_view> lines_of(std::string_view text);

// The length of the UTF-8 character that `bytes` start with; 0 if they start with none.
size_t utf8_length(std::string_view bytes);
bool is_utf8(std::string_view bytes);
// By its byte-order mark.
inline bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}
// Safe for a terminal: backslashes, control characters and stray bytes become escapes.
std::string printable(std::string_view bytes);

// Two small hexadecimal digits for each byte, and back.
std::string to_hex(std::string_view bytes);
Result<std::string> from_hex(std::string_view digits);

// "; did you mean 'NAME'?" if one of `names` is close to `typed`, else "".
std::string suggestion(std::string_view typed, const std::vector<std::string_view>& names);

}  // namespace packfs

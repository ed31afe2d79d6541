#include "base/calendar.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.h"
#include "base/time_zone.h"

namespace packfs {
namespace {

// Takes `format` off the front of `text`, if it is there.
bool take(std::string_view& text, const char* format, tm& fields) {
  const std::string copy(text);
  tm trial = fields;
  const char* end = strptime(copy.c_str(), format, &trial);
  if (end == nullptr || (*end >= '0' && *end <= '9')) return false;
  fields = trial;
  text = trim(text.substr(end - copy.c_str()));
  return true;
}

bool take_word(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text = trim(text.substr(word.size()));
  return true;
}

// strptime reads "12" as a year too.
bool take_full_date(std::string_view& text, const char* format, tm& fields) {
  std::string_view rest = text;
  tm trial = fields;
  if (!take(rest, format, trial) || trial.tm_year < 0) return false;
  text = rest;
  fields = trial;
  return true;
}

// `fields` starts as today.
Result<bool> take_date(std::string_view& text, tm& fields) {
  if (take_word(text, "today")) return true;
  if (take_word(text, "yesterday")) {
    --fields.tm_mday;
    timegm(&fields);
    return true;
  }
  for (const char* format : {"%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y",
                             "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y"}) {
    if (take_full_date(text, format, fields)) return true;
  }
  std::string_view after_day_first = text;
  tm day_first = fields;
  const bool by_day = take_full_date(after_day_first, "%d/%m/%Y", day_first);
  const bool by_month = take_full_date(text, "%m/%d/%Y", fields);
  if (by_day && by_month && day_first.tm_mon != fields.tm_mon) {
    return fail(EINVAL, "could have the day or the month first; write it like 2026-12-25");
  }
  if (by_day) {
    text = after_day_first;
    fields = day_first;
  }
  return by_day || by_month;
}

bool take_clock(std::string_view& text, tm& fields, uint32_t& nanos) {
  const std::array formats{"%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S", "%H:%M"};
  if (std::ranges::none_of(formats,
                           [&](const char* format) { return take(text, format, fields); })) {
    return false;
  }
  if (take_word(text, ".")) {
    std::string digits(text.substr(0, text.find_first_not_of("0123456789")));
    text = trim(text.substr(digits.size()));
    digits.resize(9, '0');
    nanos = static_cast<uint32_t>(parse_number(digits).value_or(0));
  }
  return true;
}

tm local_fields(int64_t moment) {
  const int64_t offset = local_offset(moment);
  const time_t wall_time = moment + offset;
  tm fields{};
  gmtime_r(&wall_time, &fields);
  fields.tm_gmtoff = offset;
  return fields;
}

// A change of daylight saving time repeats an hour or skips one.
Result<int64_t> only_moment(int64_t wall_time) {
  const std::vector<int64_t> moments = local_moments(wall_time);
  if (moments.empty())
    return fail(EINVAL, "does not exist in the local zone, as the clocks skip it");
  if (moments.size() > 1)
    return fail(EINVAL, "happens twice in the local zone; add an offset, like +01:00");
  return moments.front();
}

Result<std::optional<Time>> parse_absolute(std::string_view text, Time now) {
  tm fields = local_fields(now.seconds);
  fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
  const bool has_date = TRY(take_date(text, fields));
  if (has_date) std::ignore = take_word(text, "t") || take_word(text, ",") || take_word(text, "at");
  Time time;
  const bool has_clock = take_clock(text, fields, time.nanos);
  if (!has_date && !has_clock) return std::optional<Time>();

  tm zone{};
  const bool named = take_word(text, "utc") || take_word(text, "gmt") || take_word(text, "z");
  const bool has_zone = take(text, "%z", zone) || named;
  if (has_clock && !text.empty() &&
      std::ranges::all_of(text, [](char c) { return c >= 'a' && c <= 'z'; })) {
    return fail(EINVAL,
                "names a zone by letters, which several share; use UTC or an offset like +01:00");
  }
  if (!text.empty()) return std::optional<Time>();
  tm normal = fields;
  time.seconds = timegm(&normal) - zone.tm_gmtoff;
  if (normal.tm_mon != fields.tm_mon) return fail(EINVAL, "is not a day of that month");
  if (!has_zone)
    time.seconds = has_clock ? TRY(only_moment(time.seconds)) : local_beginning(time.seconds);
  return std::optional(time);
}

}  // namespace

Result<std::optional<Time>> parse_time(std::string_view text, Time now) {
  const std::string lowered = lower_case(trim(text));
  if (lowered == "now") return std::optional(now);
  if (lowered.starts_with('@')) {
    const auto seconds = parse_number(lowered.substr(1));
    return seconds ? std::optional(Time{static_cast<int64_t>(*seconds)}) : std::nullopt;
  }
  if (lowered.ends_with("ago")) {
    const std::string_view span = trim(text).substr(0, lowered.size() - 3);
    if (!parse_duration(span)) return std::optional<Time>();
    const auto seconds = static_cast<int64_t>(TRY(parse_unambiguous_duration(span)));
    return std::optional(Time{now.seconds - seconds, now.nanos});
  }
  auto time = parse_absolute(lowered, now);
  if (!time) return fail(EINVAL, "'{}' {}", printable(text), time.error().message);
  return time;
}

std::string format_time(Time time) {
  const tm local = local_fields(time.seconds);
  std::array<char, 64> buffer{};
  std::string text(buffer.data(), strftime(buffer.data(), buffer.size(), "%FT%T%z", &local));
  return text.insert(text.size() - 2, ":");
}

}  // namespace packfs

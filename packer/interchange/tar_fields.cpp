#include "packer/interchange/tar_fields.h"

#include <algorithm>

#include "base/text.h"

namespace packfs {
namespace {

constexpr uint32_t kNanosInSecond = 1'000'000'000;

Failure bad_tar_number(std::string_view text) {
  return fail(kDamaged, "a tar header has '{}' for a number", printable(text.substr(0, 40)));
}

Result<int64_t> parse_base_256(std::string_view field) {
  int64_t number = field.front() == '\xff' ? -1 : 0;
  for (const uint8_t byte : field.substr(1)) {
    if (__builtin_mul_overflow(number, 256, &number)) return bad_tar_number(field);
    number += byte;
  }
  return number;
}

}  // namespace

Result<int64_t> parse_tar_number(std::string_view field) {
  if (field.starts_with('\x80') || field.starts_with('\xff')) return parse_base_256(field);
  // Some old tars let the NUL that ends a field spill into the next.
  if (field.starts_with('\0')) field.remove_prefix(1);
  std::string_view digits = trim(field.substr(0, field.find('\0')));
  digits = digits.substr(0, digits.find(' '));
  if (digits.empty()) return 0;
  const auto number = parse_number(digits, 8);
  if (!number) return bad_tar_number(field);
  return static_cast<int64_t>(*number);
}

Result<Time> parse_pax_time(std::string_view text) {
  const bool negative = text.starts_with('-');
  const std::string_view digits = text.substr(negative ? 1 : 0);
  const size_t point = std::min(digits.find('.'), digits.size());
  std::string fraction(digits.substr(std::min(point + 1, digits.size()), 9));
  fraction.resize(9, '0');
  const auto seconds = parse_number(digits.substr(0, point));
  const auto nanos = parse_number(fraction);
  if (!seconds || !nanos || *seconds > INT64_MAX) return bad_tar_number(text);
  const Time time{static_cast<int64_t>(*seconds), static_cast<uint32_t>(*nanos)};
  if (!negative) return time;
  return time.nanos == 0 ? Time{-time.seconds}
                         : Time{-time.seconds - 1, kNanosInSecond - time.nanos};
}

std::string format_pax_time(Time time) {
  if (time.nanos == 0) return std::to_string(time.seconds);
  if (time.seconds >= 0) return fmt::format("{}.{:09}", time.seconds, time.nanos);
  return fmt::format("-{}.{:09}", -(time.seconds + 1), kNanosInSecond - time.nanos);
}

Result<std::pair<std::string_view, std::string_view>> take_pax_record(std::string_view& records) {
  const size_t space = records.find(' ');
  const size_t equals = records.find('=');
  const uint64_t length = parse_number(records.substr(0, std::min<size_t>(space, 20))).value_or(0);
  if (length > records.size() || space > equals || equals >= length ||
      records[length - 1] != '\n') {
    return fail(kDamaged, "a pax header is malformed");
  }
  const std::pair record{records.substr(space + 1, equals - space - 1),
                         records.substr(equals + 1, length - equals - 2)};
  records.remove_prefix(length);
  return record;
}

std::string escape_pax_key(std::string_view name) {
  std::string key;
  for (const char byte : name) key += byte == '%' ? "%25" : byte == '=' ? "%3D" : std::string{byte};
  return key;
}

}  // namespace packfs

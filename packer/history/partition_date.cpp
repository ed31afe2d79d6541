#include "packer/history/partition_date.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.h"
#include "base/time_zone.h"

namespace packfs {
namespace {

using Fields = std::vector<int>;  // year, then perhaps month, day and hour

constexpr std::array<std::string_view, 4> kKeys{"year yyyy yr y", "month mm mon m", "day dd d",
                                                "hour hh hr h"};
constexpr std::array<int, 4> kLeast{1970, 1, 1, 0};
constexpr std::array<int, 4> kMost{9999, 12, 31, 23};

bool is_among(std::string_view words, std::string_view word) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

// A shape has Y, M, D and H for digits.
Fields read_shape(std::string_view value, std::string_view shape) {
  if (value.size() != shape.size()) return {};
  Fields fields;
  for (size_t at = 0; at < shape.size(); ++at) {
    const size_t field = std::string_view("YMDH").find(shape[at]);
    if (field == std::string_view::npos) {
      if (value[at] != shape[at]) return {};
      continue;
    }
    if (value[at] < '0' || value[at] > '9') return {};
    fields.resize(field + 1);
    fields[field] = 10 * fields[field] + (value[at] - '0');
  }
  return fields;
}

// `fields` with what one name adds; empty if it adds nothing.
Fields extended(Fields fields, std::string_view name) {
  const size_t equals = name.find('=');
  const std::string key =
      equals == std::string_view::npos ? "" : lower_case(name.substr(0, equals));
  const std::string_view value = name.substr(equals + 1);
  const bool about_time =
      is_among("dt ds date day month hour", key) || key.ends_with("_date") || key.ends_with("_dt");
  for (const std::string_view shape :
       split(about_time ? "YYYY-MM-DD YYYY-MM-DD-HH YYYY-MM-DDTHH YYYY-MM YYYYMMDD YYYYMMDDHH"
                        : "YYYY-MM-DD",
             ' ')) {
    if (Fields whole = read_shape(value, shape); !whole.empty()) return whole;
  }
  const auto number = parse_number(value);
  if (fields.size() == kKeys.size() || !is_among(kKeys[fields.size()], key) || !number ||
      *number > 9999)
    return {};
  fields.push_back(static_cast<int>(*number));
  return fields;
}

}  // namespace

std::optional<int64_t> partition_end(std::string_view directory) {
  Fields fields;
  bool last_counts = false;
  for (const std::string_view name : split(directory, '/')) {
    const Fields more = extended(fields, name);
    last_counts = !more.empty();
    if (last_counts) fields = more;
  }
  if (!last_counts) return std::nullopt;
  for (size_t index = 0; index < fields.size(); ++index) {
    if (fields[index] < kLeast[index] || fields[index] > kMost[index]) return std::nullopt;
  }
  ++fields.back();
  while (fields.size() < kLeast.size()) fields.push_back(kLeast[fields.size()]);
  tm end{.tm_hour = fields[3],
         .tm_mday = fields[2],
         .tm_mon = fields[1] - 1,
         .tm_year = fields[0] - 1900};
  return local_beginning(timegm(&end));
}

}  // namespace packfs

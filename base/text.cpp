#include "base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <numeric>
#include <optional>
#include <span>

namespace packfs {
namespace {

struct Unit {
  uint64_t factor;
  std::string_view symbol;
  std::string_view spellings;
};

constexpr std::array<Unit, 5> kSizeUnits{{{1024 * kGiB, "TiB", "t tb tib"},
                                          {kGiB, "GiB", "g gb gib"},
                                          {kMiB, "MiB", "m mb mib"},
                                          {kKiB, "KiB", "k kb kib"},
                                          {1, "B", "b byte bytes"}}};

constexpr std::array<Unit, 6> kTimeUnits{{{365 * kDay, "y", "y year years"},
                                          {7 * kDay, "w", "w week weeks"},
                                          {kDay, "d", "d day days"},
                                          {kHour, "h", "h hr hrs hour hours"},
                                          {kMinute, "m", "m min mins minute minutes"},
                                          {1, "s", "s sec secs second seconds"}}};

std::string_view take_while(std::string_view& text, std::string_view allowed) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(allowed));
  text = trim(text.substr(taken.size()));
  return taken;
}

// Adds up terms such as "1h 30m". Only a lone term may go without a unit.
std::optional<uint64_t> parse_quantity(std::string_view typed, std::span<const Unit> units) {
  constexpr double kLimit = 1e18;
  const std::string lowered = lower_case(trim(typed));
  std::string_view text = lowered;
  double total = 0;
  bool first = true;
  do {
    const std::string_view digits = take_while(text, "0123456789.");
    const std::string_view word = take_while(text, "abcdefghijklmnopqrstuvwxyz");
    double number = 0;
    const auto parsed = std::from_chars(digits.begin(), digits.end(), number);
    if (parsed.ec != std::errc() || parsed.ptr != digits.end()) return std::nullopt;
    const auto unit = std::ranges::find_if(units, [&](const Unit& candidate) {
      return std::ranges::count(split(candidate.spellings, ' '), word) > 0;
    });
    const bool bare = word.empty() && first && text.empty();
    if (unit == units.end() && !bare) return std::nullopt;
    total += number * static_cast<double>(bare ? 1 : unit->factor);
    first = false;
  } while (!text.empty());
  if (total > kLimit || (total > 0 && total < 1)) return std::nullopt;
  return static_cast<uint64_t>(total);
}

// The number in front of an M that may be months. Beside hours or seconds it is clearly minutes.
std::optional<std::string_view> perhaps_months(std::string_view text) {
  std::optional<std::string_view> doubtful;
  for (std::string before; !text.empty();) {
    const std::string_view number = take_while(text, "0123456789.");
    const std::string_view word = text.substr(0, text.find_first_of("0123456789."));
    text.remove_prefix(word.size());
    if (trim(word) == "M" || (trim(word) == "m" && before.starts_with('y'))) doubtful = number;
    before = lower_case(word);
    if (before.starts_with('h') || before.starts_with('s')) return std::nullopt;
  }
  return doubtful;
}

std::string format_exact(uint64_t value, std::span<const Unit> units) {
  if (value == 0) return "0";
  const auto unit = std::ranges::find_if(units, [&](auto& u) { return value % u.factor == 0; });
  return fmt::format("{}{}", value / unit->factor, unit->symbol);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Result<uint64_t> parse_number(std::string_view text, int base) {
  uint64_t number = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), number, base);
  if (parsed.ec != std::errc() || parsed.ptr != text.end()) {
    return fail(EINVAL, "'{}' is not a whole number", printable(text));
  }
  return number;
}

Result<uint64_t> parse_size(std::string_view text) {
  if (const auto bytes = parse_quantity(text, kSizeUnits)) return *bytes;
  return fail(EINVAL, "'{}' is not a size; write it like 64K or 128MiB", printable(text));
}

Result<uint64_t> parse_duration(std::string_view text) {
  if (const auto seconds = parse_quantity(text, kTimeUnits)) return *seconds;
  if (lower_case(text).find("mo") != std::string::npos) {
    return fail(EINVAL, "'{}' is not a duration, as months differ; write it in days, like 180d",
                printable(text));
  }
  return fail(EINVAL, "'{}' is not a duration; write it like 90s, 2h or 7d", printable(text));
}

Result<uint64_t> parse_unambiguous_duration(std::string_view text) {
  text = trim(text);
  const uint64_t seconds = TRY(parse_duration(text));
  if (seconds == 0) return 0;
  if (text.find_first_not_of("0123456789.") == std::string_view::npos) {
    return fail(EINVAL, "'{0}' could be seconds or days; write it with its unit, like {0}s or {0}d",
                text);
  }
  if (const auto number = perhaps_months(text)) {
    const uint64_t minutes = parse_duration(fmt::format("{}m", *number)).value_or(0);
    return fail(EINVAL, "'{}' could be minutes or months; write {}min, or months as days, like {}d",
                printable(text), *number, minutes * 30 / kMinute);
  }
  return seconds;
}

std::string format_size(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  const auto* unit = std::ranges::find_if(kSizeUnits, [&](auto& u) { return bytes >= u.factor; });
  const double count = static_cast<double>(bytes) / static_cast<double>(unit->factor);
  return fmt::format("{:.1f} {}", count, unit->symbol);
}

std::string format_exact_size(uint64_t bytes) { return format_exact(bytes, kSizeUnits); }

std::string format_duration(uint64_t seconds) {
  return format_exact(seconds, std::span(kTimeUnits).subspan(2));
}

std::string_view trim(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    // The last is a no-break space, which comes with text pasted from a web page.
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\xc2\xa0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lowered;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    if (!piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(text.size(), piece.size() + 1));
  }
  return pieces;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find_first_of("\r\n")));
    text.remove_prefix(lines.back().size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

size_t utf8_length(std::string_view bytes) {
  if (bytes.empty()) return 0;
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return 1;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || bytes.size() < length) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (const char byte : bytes.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    point = point << 6 | (static_cast<uint8_t>(byte) & 0x3fU);
  }
  constexpr std::array<uint32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point < kSmallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

bool is_utf8(std::string_view bytes) {
  while (const size_t length = utf8_length(bytes)) bytes.remove_prefix(length);
  return bytes.empty();
}

std::string printable(std::string_view bytes) {
  const auto is_ordinary = [](char byte) { return byte >= ' ' && byte < '\x7f' && byte != '\\'; };
  if (std::ranges::all_of(bytes, is_ordinary)) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const auto lead = static_cast<uint8_t>(bytes[0]);
    size_t length = utf8_length(bytes);
    const bool control = lead < 0x20 || lead == 0x7f ||
                         (length == 2 && lead == 0xc2 && static_cast<uint8_t>(bytes[1]) < 0xa0);
    if (length == 0 || control) {
      text += fmt::format("\\x{:02x}", lead);
      length = 1;
    } else {
      text += lead == '\\' ? "\\\\" : bytes.substr(0, length);
    }
    bytes.remove_prefix(length);
  }
  return text;
}

std::string to_hex(std::string_view bytes) {
  std::string digits;
  for (const char byte : bytes) digits += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  return digits;
}

Result<std::string> from_hex(std::string_view digits) {
  std::string bytes;
  for (size_t at = 0; at < digits.size(); at += 2) {
    const auto byte = parse_number(digits.substr(at, 2), 16);
    if (!byte || at + 1 == digits.size())
      return fail(EINVAL, "'{}' is not pairs of hexadecimal digits",
                  printable(digits.substr(0, 80)));
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

std::string suggestion(std::string_view typed, const std::vector<std::string_view>& names) {
  const auto distance = [&](std::string_view name) { return edit_distance(typed, name); };
  const auto best = std::ranges::min_element(names, {}, distance);
  if (best == names.end() || distance(*best) > std::max<size_t>(2, typed.size() / 3)) return "";
  return fmt::format("; did you mean '{}'?", *best);
}

}  // namespace packfs

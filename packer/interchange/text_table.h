#pragma once

// Files of rows, brought into a form in which they can follow one another.

#include <string>
#include <vector>

#include "base/result.h"

namespace packfs {

// Each line ends in LF. Values keep their bytes, even line ends within quotes.
struct TextTable {
  // These three are empty for JSON Lines, and for a file with no line at all.
  std::string header;
  std::vector<std::string> columns;
  std::string delimiter;
  std::string rows;
};

// Drops a byte-order mark, and converts to UTF-8 if it announces UTF-16 or UTF-32.
Result<std::string> decode_text(std::string bytes);

// These fail with EINVAL if the text would harm the rows of other files, or repeat a header.
Result<TextTable> parse_csv(std::string_view text);
// A value that spans lines is joined into one.
Result<TextTable> parse_json_lines(std::string_view text);

}  // namespace packfs

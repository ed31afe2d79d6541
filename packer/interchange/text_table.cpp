#include "packer/interchange/text_table.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "packer/interchange/codecs.h"

namespace packfs {
namespace {

using namespace std::string_view_literals;

constexpr size_t kNone = std::string_view::npos;

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t") == kNone; }

void drop_line_end(std::string_view& text) {
  // Some programs on Windows write CR CR LF.
  const size_t length = text.starts_with("\r\r\n") ? 3 : text.starts_with("\r\n") ? 2 : 1;
  text.remove_prefix(std::min(length, text.size()));
}

struct Row {
  std::string_view text;
  std::vector<std::string_view> fields;
};

// False if a quote is never closed. A quote within a field is an ordinary character.
bool take_row(std::string_view& text, char delimiter, Row& row) {
  const std::array<char, 3> ends{delimiter, '\r', '\n'};
  row.fields.clear();
  size_t at = 0;
  while (true) {
    const size_t start = at;
    while (at < text.size() && text[at] == ' ') ++at;
    while (at < text.size() && text[at] == '"') {
      at = text.find('"', at + 1);
      if (at++ == kNone) return false;
    }
    at = std::min(text.find_first_of(ends.data(), at, ends.size()), text.size());
    row.fields.push_back(text.substr(start, at - start));
    if (at == text.size() || text[at] != delimiter) break;
    ++at;
  }
  row.text = text.substr(0, at);
  text.remove_prefix(at);
  drop_line_end(text);
  return true;
}

// The one that gives the header most columns. If there is just one, it may be a title, which the
// next lines then show up.
char delimiter_of(std::string_view text) {
  for (size_t rows = 1; rows <= 4; ++rows) {
    std::pair<size_t, char> best{1, ','};
    for (const char delimiter : {',', ';', '\t', '|'}) {
      std::string_view rest = text;
      Row row;
      size_t taken = 0;
      while (taken < rows && take_row(rest, delimiter, row)) ++taken;
      if (taken == rows && row.fields.size() > best.first) best = {row.fields.size(), delimiter};
    }
    if (best.first > 1) return best.second;
  }
  return ',';
}

std::string_view unquoted(std::string_view field) {
  const bool quoted = field.size() >= 2 && field.starts_with('"') && field.ends_with('"');
  return quoted ? field.substr(1, field.size() - 2) : field;
}

std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find_first_of("\r\n"));
}

void drop_empty_lines(std::string_view& text) {
  while (!text.empty() && first_line(text).find_first_not_of(" \t,;") == kNone) {
    text.remove_prefix(first_line(text).size());
    drop_line_end(text);
  }
}

// Counts lines only when a message needs one.
size_t line_at(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  return 1 + std::max(std::ranges::count(before, '\n'), std::ranges::count(before, '\r'));
}

}  // namespace

Result<std::string> decode_text(std::string bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) {
    bytes.erase(0, 3);
  } else if (bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv)) {
    bytes = TRY(to_utf8(bytes, "UTF-32"));
  } else if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    bytes = TRY(to_utf8(bytes, "UTF-16"));
  }
  if (bytes.ends_with('\x1a')) bytes.pop_back();  // DOS's end of file
  if (bytes.find('\0') != kNone) return fail(EINVAL, "it holds NUL bytes; save it as UTF-8 text");
  return bytes;
}

Result<TextTable> parse_csv(std::string_view text) {
  TextTable table;
  std::string_view rest = text;
  drop_empty_lines(rest);
  char delimiter = delimiter_of(rest);
  // Spreadsheets read this line as a hint.
  if (rest.starts_with("sep=") && first_line(rest).size() == 5) {
    delimiter = rest[4];
    rest.remove_prefix(5);
    drop_empty_lines(rest);
  }
  for (Row row; !rest.empty();) {
    const size_t start = text.size() - rest.size();
    if (!take_row(rest, delimiter, row)) {
      return fail(EINVAL, "a quote in line {} is never closed", line_at(text, start));
    }
    if (table.columns.empty()) {
      table.header.append(row.text) += '\n';
      table.delimiter = delimiter;
      for (const std::string_view field : row.fields) table.columns.emplace_back(unquoted(field));
      if (row.fields.size() > 2 &&
          std::all_of(row.fields.begin() + 1, row.fields.end(), is_blank)) {
        return fail(EINVAL, "line {} is a title, not a header; remove it", line_at(text, start));
      }
      continue;
    }
    // With one column, an empty line is a missing value.
    if (table.columns.size() > 1 && row.fields.size() == 1 && is_blank(row.text)) continue;
    while (row.fields.size() > table.columns.size() && is_blank(row.fields.back())) {
      row.fields.pop_back();
    }
    if (row.fields.size() > table.columns.size()) {
      return fail(EINVAL, "line {} has {} fields, but the header, which must come first, has {}",
                  line_at(text, start), row.fields.size(), table.columns.size());
    }
    table.rows.append(row.text) += '\n';
  }
  return table;
}

Result<TextTable> parse_json_lines(std::string_view text) {
  TextTable table;
  size_t depth = 0;
  size_t value_at = 0;
  for (std::string_view rest = text; !rest.empty(); drop_line_end(rest)) {
    const std::string_view line = first_line(rest);
    if (depth == 0) value_at = text.size() - rest.size();
    rest.remove_prefix(line.size());
    if (is_blank(line)) continue;
    bool in_string = false;
    const char first = line[line.find_first_not_of(" \t")];
    bool balanced = depth > 0 || first == '{' || first == '[';
    for (size_t at = 0; at < line.size() && balanced; ++at) {
      const char byte = line[at];
      if (byte == '"') in_string = !in_string;
      if (in_string && byte == '\\') ++at;
      if (!in_string && (byte == '{' || byte == '[')) ++depth;
      if (!in_string && (byte == '}' || byte == ']')) balanced = depth-- > 0;
    }
    if (in_string || !balanced) {
      depth = 1;
      break;
    }
    table.rows.append(line) += depth == 0 ? '\n' : ' ';
  }
  if (depth > 0) {
    return fail(EINVAL, "line {} does not start a whole JSON object", line_at(text, value_at));
  }
  const size_t inner = table.rows.find_first_not_of(" \t[");
  if (inner != kNone && table.rows[inner] == '{' && table.rows.find('[') < inner) {
    return fail(EINVAL, "it is a JSON array, not JSON Lines; convert it with jq -c '.[]'");
  }
  return table;
}

}  // namespace packfs

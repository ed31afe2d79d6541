#include "packer/engine/leaves/number_map.h"

#include <algorithm>

namespace packfs {
namespace {

std::string encode_number_row(const NumberRow& row) {
  std::string value;
  LeafId before = 0;
  for (const auto* run = row.begin(); run != row.end();) {
    const auto* end = std::find_if(run, row.end(), [&](LeafId leaf) { return leaf != *run; });
    if (end == row.end() && *run == 0) break;
    put_varint(value, end - run);
    encode_to(value, static_cast<int64_t>(*run - std::exchange(before, *run)));
    run = end;
  }
  return value;
}

}  // namespace

std::string number_row_key(std::string_view prefix, uint64_t number) {
  return keys::numbered(prefix, number / kNumbersInRow);
}

Result<NumberRow> decode_number_row(std::string_view value) {
  NumberRow row{};
  LeafId leaf = 0;
  Decoder in(value);
  for (uint64_t at = 0; !in.rest().empty();) {
    const uint64_t length = in.varint();
    int64_t step = 0;
    decode_from(in, step);
    if (!in.ok() || length > kNumbersInRow - at)
      return fail(kDamaged, "a map of leaves is malformed");
    std::fill_n(row.data() + at, length, leaf += static_cast<uint64_t>(step));
    at += length;
  }
  return row;
}

Result<LeafId> leaf_of_number(const Table& rows, std::string_view prefix, uint64_t number) {
  const std::string value = TRY(rows.get(number_row_key(prefix, number)));
  return value.empty() ? 0 : TRY(decode_number_row(value))[number % kNumbersInRow];
}

Result<LeafId*> NumberMapEditor::slot(uint64_t number) {
  constexpr size_t kMostRowsInMemory = 4096;
  const uint64_t first = number - number % kNumbersInRow;
  auto row = rows_.find(first);
  if (row == rows_.end()) {
    if (rows_.size() == kMostRowsInMemory) save();
    row = rows_
              .emplace(first,
                       TRY(decode_number_row(TRY(overlay_.get(number_row_key(prefix_, first))))))
              .first;
  }
  return &row->second[number - first];
}

Status NumberMapEditor::set(uint64_t number, LeafId leaf) {
  *TRY(slot(number)) = leaf;
  return {};
}

Status NumberMapEditor::clear(uint64_t number, LeafId leaf) {
  LeafId& found = *TRY(slot(number));
  if (found == leaf) found = 0;
  return {};
}

void NumberMapEditor::save() {
  for (const auto& [first, row] : rows_)
    overlay_.put(number_row_key(prefix_, first), encode_number_row(row));
  rows_.clear();
}

}  // namespace packfs

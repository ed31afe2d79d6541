#pragma once

#include <array>
#include <map>

#include "index/table/overlay.h"
#include "packer/format/leaf_format.h"

// Leads from an inode number or a content id to its leaf. A row covers a block of numbers, as runs
// of those with the same leaf. Each of the two maps has its own prefix.
namespace packfs {

inline constexpr uint64_t kNumbersInRow = 256;
using NumberRow = std::array<LeafId, kNumbersInRow>;

std::string number_row_key(std::string_view prefix, uint64_t number);
// An empty value leads nowhere.
Result<NumberRow> decode_number_row(std::string_view value);
// The only leaf that may keep a file with this number, or 0. The leaf's record has the last word.
Result<LeafId> leaf_of_number(const Table& rows, std::string_view prefix, uint64_t number);

// Changes one such map. The changes reach the overlay at `save`.
class NumberMapEditor {
 public:
  NumberMapEditor(Overlay& overlay, std::string_view prefix) : overlay_(overlay), prefix_(prefix) {}

  Status set(uint64_t number, LeafId leaf);
  // Unless the number leads to another leaf by now.
  Status clear(uint64_t number, LeafId leaf);
  void save();

 private:
  Result<LeafId*> slot(uint64_t number);

  Overlay& overlay_;
  const std::string_view prefix_;
  std::map<uint64_t, NumberRow> rows_;  // by their first number
};

}  // namespace packfs

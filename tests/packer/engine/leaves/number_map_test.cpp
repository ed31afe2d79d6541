#include "packer/engine/leaves/number_map.h"

#include <random>

#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

TEST(NumberMap, FollowsAPlainMapAndLeavesNoRowWhenCleared) {
  Overlay rows = table_of();
  NumberMapEditor editor(rows, keys::kInodeLeaves);
  const std::array<LeafId, 4> leaves{1, 2, 900, UINT64_MAX};
  std::map<uint64_t, LeafId> expected;
  std::mt19937_64 random(1);
  for (int step = 0; step < 3000; ++step) {
    const uint64_t near_an_end = random() % (2 * kNumbersInRow + 1);
    const uint64_t number = random() % 2 == 0 ? near_an_end : UINT64_MAX - near_an_end;
    const LeafId leaf = leaves.at(random() % leaves.size());
    if (random() % 2 == 0) {
      ASSERT_OK(editor.set(number, expected[number] = leaf));
    } else {
      ASSERT_OK(editor.clear(number, leaf));
      if (expected[number] == leaf) expected[number] = 0;
    }
    if (step % 100 == 0) editor.save();
  }
  editor.save();
  for (const auto& [number, leaf] : expected) {
    ASSERT_EQ(must(leaf_of_number(rows, keys::kInodeLeaves, number)), leaf) << number;
    ASSERT_EQ(must(leaf_of_number(rows, keys::kContentLeaves, number)), 0U);
    ASSERT_OK(editor.clear(number, leaf));
  }
  editor.save();
  EXPECT_EQ(must(records_in(rows)), Records());
}

TEST(NumberMap, NumbersInSequenceTakeAFewBytesForEachLeaf) {
  Overlay rows = table_of();
  NumberMapEditor editor(rows, keys::kInodeLeaves);
  for (uint64_t number = 0; number < kNumbersInRow; ++number)
    ASSERT_OK(editor.set(number, 1 + number / 64));
  editor.save();
  const Records records = must(records_in(rows));
  ASSERT_EQ(records.size(), 1U);
  EXPECT_LE(records.begin()->second.size(), 3 * kNumbersInRow / 64);
}

}  // namespace
}  // namespace packfs

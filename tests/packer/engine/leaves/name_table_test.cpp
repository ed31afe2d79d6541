#include "packer/engine/leaves/name_table.h"

#include "tests/support/colliding_names.h"
#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

class NameTables : public testing::Test {
 protected:
  static constexpr Ino kDirectory = 20;

  bool add(const std::string& name, LeafId leaf, Ino directory = kDirectory) {
    return must(editor.add(directory, {.cookie = ++cookie, .name = name}, leaf));
  }
  LeafId find(const std::string& name, Ino directory = kDirectory) const {
    return must(leaf_of_name(rows, directory, name));
  }

  Overlay rows = table_of();
  NameTableEditor editor{rows};
  Cookie cookie = kFirstId;
};

TEST_F(NameTables, GrowWithSmallRowsAndLeaveNoneWhenEmptied) {
  constexpr uint64_t kNames = 3000;
  const auto name = [](uint64_t index) { return fmt::format("f{}", index); };
  for (uint64_t index = 0; index < kNames; ++index) {
    ASSERT_TRUE(add(name(index), 1 + index / 100));
    if (index % 211 == 0) editor.save();
  }
  editor.save();
  const NameTable table = must(load_name_table(rows, kDirectory));
  EXPECT_EQ(table.names, kNames);
  EXPECT_EQ(table.last_cookie, cookie);
  for (const auto& [key, value] : must(records_in(rows))) EXPECT_LT(value.size(), 1024U);
  for (uint64_t index = 0; index < kNames; ++index) {
    ASSERT_EQ(find(name(index)), 1 + index / 100);
    ASSERT_EQ(find(name(kNames + index)), 0U);
  }

  uint64_t scanned = 0;
  ASSERT_OK(scan_names(rows, kDirectory, [&](NameSlot) { ++scanned; }));
  EXPECT_EQ(scanned, kNames);
  for (uint64_t index = 0; index < kNames; ++index)
    ASSERT_OK(editor.remove(kDirectory, fingerprint_of(name(index))));
  editor.save();
  EXPECT_EQ(must(records_in(rows)), Records());
}

TEST_F(NameTables, AFingerprintIsTakenOnceInADirectory) {
  const auto [one, other] = names_with_one_fingerprint();
  EXPECT_TRUE(add(one, 5));
  EXPECT_FALSE(add(other, 6));
  EXPECT_TRUE(add(other, 7, kDirectory + 1));
  editor.save();
  EXPECT_FALSE(add(other, 6));
  EXPECT_EQ(find(one), 5U);
  EXPECT_EQ(find(other, kDirectory + 1), 7U);

  ASSERT_OK(editor.remove(kDirectory, fingerprint_of(one)));
  EXPECT_TRUE(add(other, 8));
  editor.save();
  EXPECT_EQ(find(other), 8U);
}

}  // namespace
}  // namespace packfs

#include "index/table/fallback_table.h"

#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

const Records kSharedRecords{{"a", "1"}, {"b", "2"}, {"b1", "3"}, {"c", "4"}};

FallbackTable::Pointer failing_after(int reads) {
  return std::make_shared<WatchedTable>(
      std::make_shared<Overlay>(table_of(kSharedRecords)),
      [reads]() mutable { return reads-- > 0 ? Status() : fail(EIO); });
}

TEST(FallbackTable, ACursorGivesEachKeyOnceWhereverItsTablesFail) {
  for (int reads = 0; reads < 6; ++reads) {
    const FallbackTable table(failing_after(reads), [](auto&, auto&) { return failing_after(1); });
    std::string keys;
    ASSERT_OK(table.scan({}, [&](std::string_view key, auto) {
      keys.append(key) += ' ';
      return true;
    }));
    EXPECT_EQ(keys, "a b b1 c ") << reads;
    EXPECT_EQ(must(table.get("b")), "2");
  }
}

TEST(FallbackTable, TheSuccessorLearnsWhichTableFailedAndMayGiveUp) {
  const auto first = failing_after(0), second = failing_after(0);
  const FallbackTable table(
      first, [&](const Table& failed, const Error& error) -> Result<FallbackTable::Pointer> {
        EXPECT_EQ(error.code, EIO);
        if (&failed == first.get()) return second;
        return fail(ESTALE);
      });
  EXPECT_EQ(error_code(table.get("a")), ESTALE);
  EXPECT_EQ(error_code(records_in(table)), ESTALE);
}

}  // namespace
}  // namespace packfs

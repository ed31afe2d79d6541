#include "index/leveldb/index.h"

#include "base/text.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

Status edit(Index& index, const Records& edits) {
  return index.apply(*table_of(edits).seek({}, {}));
}

Result<Records> stored_records(FakeDisk& disk) {
  return records_in(*TRY(Index::open(disk, "/index", kMiB))->snapshot());
}

// The directory's own name is the caller's to sync.
std::shared_ptr<Index> new_index(FakeDisk& disk) {
  auto index = must(Index::open(disk, "/index", kMiB));
  must(disk.sync_directory("/"));
  return index;
}

TEST(LevelIndex, SnapshotsIgnoreLaterWrites) {
  FakeDisk disk;
  const auto index = new_index(disk);
  ASSERT_OK(edit(*index, {{"a1", "1"}, {"a2", "2"}, {"b", "3"}}));
  const auto before = index->snapshot();
  ASSERT_OK(edit(*index, {{"a1", ""}, {"a2", "new"}}));
  must(index->compact(no_progress));
  EXPECT_EQ(must(records_in(*before, "a")), (Records{{"a1", "1"}, {"a2", "2"}}));
  EXPECT_EQ(must(records_in(*index->snapshot(), "a")), (Records{{"a2", "new"}}));
  EXPECT_EQ(must(index->snapshot()->get("a1")), "");
}

TEST(LevelIndex, ACrashLeavesWholeBatchesAndAllThatReturned) {
  constexpr size_t kBatches = 6;
  const auto batch = [](size_t n) {
    return Records{{"a", std::to_string(n)}, {"z", std::to_string(n)}};
  };
  size_t done = 0;
  for (uint64_t trial = 0; done < kBatches; ++trial) {
    FakeDisk disk;
    auto index = new_index(disk);
    ASSERT_OK(edit(*index, batch(0)));
    disk.crash_after(trial / 4);
    for (done = 0; done < kBatches && edit(*index, batch(done + 1));) ++done;
    index.reset();
    disk.power_cut(trial);
    const Records found = must(stored_records(disk));
    ASSERT_TRUE(found == batch(done) || found == batch(done + 1)) << trial;
  }
}

TEST(LevelIndex, ADamagedTableGivesRightRecordsOrAnError) {
  FakeDisk disk;
  const Records records{{"a", "1"}, {"b", "2"}};
  ASSERT_OK(edit(*new_index(disk), records));
  size_t errors = 0;
  for (const std::string& path : disk.files()) {
    if (!path.ends_with(".ldb")) continue;
    for (size_t byte = 0; byte < must(disk.read_file(path)).size(); ++byte) {
      const auto copy = disk.clone();
      copy->flip_bit(path, 8 * byte + byte % 8);
      const auto found = stored_records(*copy);
      errors += found ? 0 : 1;
      EXPECT_EQ(found.value_or(records), records) << byte;
    }
    must(disk.remove(path));
  }
  EXPECT_GT(errors, 0U);
  EXPECT_EQ(error_code(stored_records(disk)), kDamaged);
}

}  // namespace
}  // namespace packfs

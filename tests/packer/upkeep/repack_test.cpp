// What repacking achieves, and the ways in which it has lost data in other systems.

#include <algorithm>

#include "packer/upkeep/clean.h"
#include "packer/upkeep/housekeeper.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Repack : public testing::Test {
 protected:
  Repack() { must(store.open()); }

  void seal(const Files& added) {
    must(store.put(added));
    for (const auto& [path, bytes] : added) files[path] = bytes;
    must(store.volume->committer().seal());
  }

  void trickle(int commits, const std::string& prefix = "d/", size_t bytes = 3000) {
    while (commits-- > 0) seal(noise_files(fmt::format("{}{}-", prefix, commits), 2, bytes));
  }

  void remove(const std::string& path) {
    must(store.remove(path));
    files.erase(path);
  }

  RepackReport repack(const CompactOptions& options = {}, const Progress& progress = no_progress) {
    return must(compact(*store.volume, options, progress));
  }

  // Acts once, when half of the bytes are moved.
  static Progress midway(std::function<void()> act) {
    return [act](auto, uint64_t done, uint64_t total) mutable {
      if (act && total > 0 && 2 * done >= total) std::exchange(act, nullptr)();
      return Status();
    };
  }

  std::set<ContainerId> containers_of(const std::string& directory) const {
    std::set<ContainerId> ids;
    for (const auto& [path, bytes] : files) {
      if (!is_within(path, directory)) continue;
      ids.insert(
          must(load_content(*store.state(), must(store.inode(path)).head.content)).container);
    }
    return ids;
  }

  void TearDown() override {
    EXPECT_TRUE(store.holds(files));
    store.power_cut(0);
    ASSERT_OK(store.open());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(store.is_sound());
    EXPECT_EQ(store.stored("containers").size(), store.containers().size());
  }

  TestStore store;
  Files files;
};

TEST_F(Repack, FillsContainersEvenlyAndThenLeavesThem) {
  trickle(28);
  repack();
  ASSERT_EQ(store.containers().size(), 3U);
  for (const Container& container : store.containers()) {
    EXPECT_GT(container.stored_bytes, 48 * kKiB);
    EXPECT_LE(container.stored_bytes, 64 * kKiB);
  }
  EXPECT_EQ(repack().written_bytes, 0U);
}

TEST_F(Repack, ADryRunChangesNothingAndAFolderLeavesTheRest) {
  trickle(3, "one/");
  trickle(3, "two/");
  const auto others = containers_of("two");
  const CommitNumber before = store.state()->commit();
  EXPECT_EQ(must(plan_compaction(*store.volume, {"one"})).jobs.at(0).inputs.size(), 3U);
  EXPECT_EQ(store.state()->commit(), before);
  repack({"one"});
  EXPECT_EQ(containers_of("one").size(), 1U);
  EXPECT_EQ(containers_of("two"), others);
}

TEST_F(Repack, APartitionHasItsOwnContainersAndDeletingItRewritesNothing) {
  for (int commit = 0; commit < 6; ++commit) {
    Files added;
    for (const char* partition : {"dt=1/hh=0", "dt=1/hh=1", "tiny=1", "tiny=2"}) {
      added[fmt::format("{}/{}", partition, commit)] =
          noise(partition[0] == 'd' ? 3000 : 9, commit);
    }
    seal(added);
  }
  repack();
  EXPECT_EQ(containers_of("dt=1/hh=0").size(), 1U);
  EXPECT_EQ(containers_of("tiny=1"), containers_of("tiny=2"));
  EXPECT_EQ(store.containers().size(), 3U);
  for (int commit = 0; commit < 6; ++commit) remove(fmt::format("dt=1/hh=0/{}", commit));
  EXPECT_EQ(repack().written_bytes, 0U);
  EXPECT_EQ(store.stored("containers").size(), 2U);
}

TEST_F(Repack, AppendingCopiesNoLargeFileAndFoldingKeepsItsExtentsFew) {
  seal({{"large", noise(320 * kKiB, 1)}});
  const Inode before = must(store.inode("large"));
  Housekeeper housekeeper(*store.volume);
  for (int line = 0; line < 50; ++line) {
    must(store.volume->writer().write(before.ino, files["large"].size(), "a line\n"));
    files["large"] += "a line\n";
    must(store.volume->committer().seal());
    must(housekeeper.run(no_progress));
  }
  EXPECT_LE(must(store.inode("large")).tail_extents, before.tail_extents + 5);
  EXPECT_LT(housekeeper.report().moved_bytes, 100 * kKiB);
}

TEST_F(Repack, FoldingFreesWhatWasOverwrittenInALargeFile) {
  seal({{"large", noise(320 * kKiB, 1)}});
  Housekeeper housekeeper(*store.volume);
  for (uint64_t offset = 0; offset < 320 * kKiB; offset += 16 * kKiB) {
    const std::string bytes = noise(15 * kKiB, offset);
    must(store.volume->writer().write(must(store.inode("large")).ino, offset, bytes));
    files["large"].replace(offset, bytes.size(), bytes);
  }
  must(store.volume->committer().seal());
  EXPECT_GT(store.stored_bytes("containers"), 600 * kKiB);
  must(housekeeper.run(no_progress));
  EXPECT_LT(store.stored_bytes("containers"), 400 * kKiB);
}

TEST_F(Repack, WaitsWhilePausedAndArchivesByAge) {
  trickle(4);
  Housekeeper housekeeper(*store.volume);
  must(store.volume->configure("repack", "off"));
  must(store.volume->configure("archive-age", "1d"));
  must(housekeeper.run(no_progress));
  EXPECT_EQ(store.containers().size(), 4U);
  must(store.volume->configure("repack", "on"));
  must(housekeeper.run(no_progress));
  ASSERT_EQ(store.containers().size(), 1U);
  EXPECT_FALSE(store.containers()[0].archived);
  store.now.seconds += kDay;
  must(housekeeper.run(no_progress));
  EXPECT_TRUE(store.containers().at(0).archived);
}

TEST_F(Repack, FilesWrittenDuringOneRepackSurviveTheNext) {
  for (const bool full : {false, true}) {
    trickle(20, full ? "e/" : "d/");
    // In two pieces, so that a full compaction folds it.
    seal({{"a/folded", noise(20'000, 1)}, {"z/folded", noise(20'000, 2)}});
    repack({.full = full}, midway([&] {
             seal({{"d/0-000", "moved already"}, {"d/9-001", "not moved yet"}, {"d/new", "new"}});
             seal({{"a/folded", noise(20'000, 3)}, {"z/folded", noise(20'000, 4)}});
             remove(full ? "e/1-000" : "d/1-000");
           }));
    ASSERT_TRUE(files.contains("d/new"));
    EXPECT_TRUE(store.holds(files));
    repack({.full = true});
    remove("d/new");
    must(store.volume->committer().seal());
  }
}

TEST_F(Repack, AReaderKeepsItsContainerUntilItIsDone) {
  trickle(4);
  const Ino ino = must(store.inode("d/0-000")).ino;
  std::optional reading = View(store.state(), {store.state()});
  repack({.full = true});
  must(clean(*store.volume, {}, no_progress));
  EXPECT_EQ(must(store.volume->reader().read(*reading, ino, 0, kMiB)), files["d/0-000"]);
  reading.reset();
  must(store.volume->tidy());
  EXPECT_EQ(store.stored("containers").size(), 1U);
}

TEST_F(Repack, TheCleanerSparesWhatASlowRepackNeeds) {
  trickle(30);
  repack({}, midway([&] {
           // Its last inputs die, its output is in no commit yet, and days go by.
           for (const char* path : {"d/0-000", "d/0-001", "d/1-000", "d/1-001"}) remove(path);
           store.now.seconds += 30 * kDay;
           must(store.volume->committer().seal());
           must(drop_history(*store.volume, {}, no_progress));
           must(store.volume->tidy());
         }));
  EXPECT_EQ(files.size(), 56U);
}

TEST_F(Repack, NoCrashPairsNewDataWithOldOffsets) {
  trickle(14);
  remove("d/13-000");  // moves all that follows it
  must(store.volume->committer().seal());
  bool crashed = true;
  for (uint64_t point = 0; crashed; point += crash_stride()) {
    TestStore copy = store;
    must(copy.open());
    copy.disk->crash_after(point);
    std::ignore = compact(*copy.volume, {}, no_progress);
    crashed = copy.disk->crashed();
    copy.power_cut(point);
    ASSERT_OK(copy.open()) << point;
    ASSERT_TRUE(copy.holds(files)) << point;
    ASSERT_EQ(copy.stored("containers").size(), copy.containers().size()) << point;
  }
}

TEST_F(Repack, ADiskThatFillsDuringARepackCorruptsNothing) {
  trickle(20);
  size_t failures = 0;
  for (uint64_t room = 0; room < 140'000; room += room < 60'000 ? 10'000 : 1'500) {
    SCOPED_TRACE(room);
    TestStore copy = store;
    must(copy.open());
    const auto fill = midway([&] { copy.disk->set_capacity(copy.stored_bytes() + room); });
    const auto outcome = compact(*copy.volume, {.full = room % 3 == 0}, fill);
    failures += outcome ? 0 : 1;
    EXPECT_TRUE(outcome || outcome.failed_with(ENOSPC)) << outcome.error().message;
    ASSERT_TRUE(copy.holds(files));
    copy.power_cut(room);
    copy.disk->set_capacity(kGiB);
    ASSERT_OK(copy.open());
    ASSERT_TRUE(copy.holds(files));
    ASSERT_TRUE(copy.is_sound());
  }
  EXPECT_GT(failures, 3U);
}

TEST_F(Repack, AFullDiskCanBeFreedThoughFreeingNeedsSpace) {
  store.disk->set_capacity(2 * kMiB);
  must(store.volume->configure("keep", "1d"));
  for (const auto& [path, bytes] : noise_files("d/", 999, 3000)) {
    if (!store.put(path, bytes)) break;
    files[path] = bytes;
  }
  ASSERT_EQ(error_code(store.put("d/000", noise(100'000, 1))), ENOSPC);
  std::ignore = store.remove(fmt::format("d/{:03}", files.size()));
  for (size_t index = 0, count = files.size(); index < count; index += 2) {
    remove(fmt::format("d/{:03}", index));
  }
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  repack();
  seal({{"again", noise(400'000, 1)}});
}

TEST_F(Repack, AnUnreadableEntryIsReportedAndNotDropped) {
  trickle(4);
  const std::string damaged = store.stored("containers").front();
  store.disk->flip_bit(damaged, 8 * 1000);
  for (const bool full : {false, true}) {
    const RepackReport report = repack({.full = full});
    ASSERT_EQ(report.damage.size(), 1U);
    EXPECT_EQ(report.damage[0].path, "d/3-000");
    EXPECT_EQ(error_code(store.get("d/3-000")), kDamaged);
  }
  // Its bytes are still there, for whoever can mend them.
  store.disk->flip_bit(damaged, 8 * 1000);
}

}  // namespace
}  // namespace packfs

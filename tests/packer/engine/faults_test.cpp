// A volume on a disk that is full or fails to sync.

#include "packer/replication/open.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/housekeeper.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// Its parameter is the setting 'keep'.
class FullDisk : public testing::TestWithParam<const char*> {
 protected:
  static constexpr uint64_t kFileBytes = 10'000;

  FullDisk() {
    store.disk->set_capacity(4 * kMiB);
    must(store.open());
    store.volume->space().take_ballast();
  }

  // What a mount does by itself in a few minutes.
  void pass_time() {
    Housekeeper housekeeper(*store.volume);
    for (int round = 0; round < 3; ++round) {
      store.now.seconds += 61;
      std::ignore = store.volume->committer().seal_if_due();
      std::ignore = housekeeper.run(no_progress);
    }
  }

  // Returns how many files fitted.
  size_t fill(const std::string& prefix) {
    size_t count = 0;
    for (const auto& [path, bytes] : noise_files(prefix, 500, kFileBytes)) {
      if (const Status written = store.put(path, bytes); !written) {
        EXPECT_EQ(written.error().code, ENOSPC) << written.error().message;
        if (store.inode(path)) files[path] = "";
        return count;
      }
      files[path] = bytes;
      ++count;
    }
    throw std::runtime_error("the disk never filled");
  }

  // Every other one, so that no container is freed without a repack.
  void delete_half() {
    size_t index = 0;
    std::erase_if(files, [&](const auto& file) {
      if (++index % 2 == 0) must(store.remove(file.first));
      return index % 2 == 0;
    });
  }

  std::shared_ptr<File> let_others_fill() {
    return must(store.disk->occupy("/", must(store.disk->space("/")).free_bytes));
  }

  void expect_nothing_lost() {
    ASSERT_OK(store.volume->writer().sync());
    store.power_cut(0);
    ASSERT_OK(store.open());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(store.is_sound());
  }

  TestStore store{small_settings({{"keep", GetParam()}})};
  Files files;
};

TEST_P(FullDisk, RefusesWritesButNotReadsOrDeletesAndResumesByItself) {
  const size_t fitted = fill("a");
  EXPECT_GT(fitted * kFileBytes, 3 * kMiB);
  EXPECT_TRUE(store.holds(files));
  EXPECT_FALSE(store.volume->health().problems().empty());
  delete_half();
  pass_time();
  EXPECT_GT(fill("b"), fitted / 3);
  expect_nothing_lost();
}

TEST_P(FullDisk, CanBeFreedThoughOthersTookTheLastByte) {
  files = noise_files("a", 150, kFileBytes);
  ASSERT_OK(store.put(files));
  ASSERT_OK(store.volume->committer().seal());
  const auto others = let_others_fill();
  EXPECT_EQ(fill("b"), 0U);
  EXPECT_TRUE(store.holds(files));
  delete_half();
  pass_time();
  EXPECT_GT(fill("c"), 20U);
  expect_nothing_lost();
}

TEST_P(FullDisk, CanBeFreedThoughOthersLeftNoRoomToSealTheLog) {
  files = noise_files("a", 100, kFileBytes);
  ASSERT_OK(store.put(files));
  ASSERT_OK(store.volume->committer().seal());
  const Files unsealed = noise_files("u", 30, kFileBytes);
  ASSERT_OK(store.put(unsealed));
  const auto others = let_others_fill();
  pass_time();
  for (const auto& [path, bytes] : std::exchange(files, unsealed)) ASSERT_OK(store.remove(path));
  pass_time();
  EXPECT_GT(fill("c"), 50U);
  expect_nothing_lost();
}

TEST_P(FullDisk, OpensAndResumesWhenOthersGiveSpaceBack) {
  files = noise_files("a", 50, kFileBytes);
  ASSERT_OK(store.put(files));
  store.kill();
  auto others = let_others_fill();
  ASSERT_OK(store.open());
  EXPECT_TRUE(store.holds(files));
  EXPECT_EQ(fill("b"), 0U);
  pass_time();
  others.reset();
  ++store.now.seconds;
  EXPECT_GT(fill("c"), 200U);
  pass_time();
  EXPECT_TRUE(store.volume->committed().index_is_sound());
  expect_nothing_lost();
}

INSTANTIATE_TEST_SUITE_P(Keeping, FullDisk, testing::Values("0", "1d"));

class VolumeTest : public testing::Test {
 protected:
  VolumeTest() {
    must(store.open());
    add("sealed");
    must(store.volume->committer().seal());
    add("logged");
  }

  void add(const std::string& prefix) {
    Files added = noise_files(prefix, 3, 3000);
    must(store.put(added));
    files.merge(added);
  }

  testing::AssertionResult survives_power_cuts() const {
    for (uint64_t seed = 0; seed < 8; ++seed) {
      TestStore copy = store;
      copy.power_cut(seed);
      if (const Status opened = copy.open(); !opened) return succeeded(opened);
      if (auto held = copy.holds(files); !held) return held;
      if (auto sound = copy.is_sound(); !sound) return sound;
    }
    return testing::AssertionSuccess();
  }

  TestStore store;
  Files files;
};

TEST_F(VolumeTest, AFailedLogSyncFailsUntilASealHasSavedTheLog) {
  for (const char* path : {".log", "/store/log"}) {
    add(fmt::format("before{}", files.size()));
    store.disk->fail_sync(path);
    EXPECT_EQ(error_code(store.volume->writer().sync()), EIO);
    EXPECT_EQ(error_code(store.volume->writer().sync()), EIO);
    EXPECT_EQ(error_code(store.put("refused", "")), EIO);
    EXPECT_TRUE(store.holds(files));
    EXPECT_FALSE(store.volume->health().problems().empty());
    ASSERT_OK(store.volume->committer().seal_if_due());
    add(fmt::format("after{}", files.size()));
    ASSERT_OK(store.volume->writer().sync());
    EXPECT_TRUE(survives_power_cuts());
  }
}

TEST_F(VolumeTest, ARestartAfterAFailedLogSyncMakesTheLogDurable) {
  store.disk->fail_sync(".log");
  EXPECT_EQ(error_code(store.volume->writer().sync()), EIO);
  store.kill();
  ASSERT_OK(store.open());
  ASSERT_OK(store.volume->writer().sync());
  EXPECT_TRUE(survives_power_cuts());
}

// Its parameter is a part of the path whose syncs fail.
class FailedSync : public VolumeTest, public testing::WithParamInterface<const char*> {};

TEST_P(FailedSync, FailsTheSealOrRepackAndLosesNothing) {
  const std::vector<std::function<Status()>> works{
      [&] { return store.volume->committer().seal(); },
      [&]() -> Status {
        TRY(compact(*store.volume, {.full = true}, no_progress));
        return {};
      }};
  for (const auto& work : works) {
    for (const uint64_t failures : {1, 2, 1000}) {
      SCOPED_TRACE(failures);
      add(fmt::format("more{}", files.size()));
      ASSERT_OK(&work == works.data() ? store.volume->writer().sync()
                                      : store.volume->committer().seal());
      store.disk->fail_sync(GetParam(), failures);
      EXPECT_EQ(error_code(work()), EIO);
      EXPECT_TRUE(store.holds(files));
      EXPECT_TRUE(survives_power_cuts());
      store.disk->fail_sync(GetParam(), 0);
      ASSERT_OK(work());
      EXPECT_TRUE(survives_power_cuts());
      EXPECT_EQ(store.stored("containers").size(), store.containers().size());
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Of, FailedSync,
                         testing::Values(".tar.zst", ".commit", "/containers", "/timeline"));

TEST_F(VolumeTest, AFailedCheckpointSyncKeepsTheOldTimeline) {
  ASSERT_OK(store.volume->committer().seal());
  for (const char* path : {".checkpoint", ".checkpoint-copy"}) {
    store.disk->fail_sync(path);
    EXPECT_EQ(error_code(write_checkpoint(*store.volume, no_progress)), EIO);
    EXPECT_TRUE(survives_power_cuts());
  }
}

// The timeline has the commit, so the seal did succeed.
TEST_F(VolumeTest, AnIndexThatFailsToSyncIsLeftBehindAndBroughtBack) {
  for (const char* path : {"/index", ".ldb", "MANIFEST"}) {
    SCOPED_TRACE(path);
    add(fmt::format("more{}", files.size()));
    store.disk->fail_sync(path);
    ASSERT_OK(store.volume->committer().seal());
    EXPECT_FALSE(store.volume->health().problems().empty());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(survives_power_cuts());
    ASSERT_OK(store.volume->tidy());
    EXPECT_TRUE(store.volume->committed().index_is_sound());
    EXPECT_TRUE(survives_power_cuts());
  }
}

TEST_F(VolumeTest, AnIdleVolumeWritesNothing) {
  ASSERT_OK(store.volume->configure("keep", "1h"));
  Housekeeper housekeeper(*store.volume);
  const auto idle_for_a_day = [&] {
    for (int hour = 0; hour < 24; ++hour, store.now.seconds += kHour) {
      must(store.volume->writer().sync());
      must(store.volume->committer().seal_if_due());
      must(housekeeper.run(no_progress));
    }
  };
  idle_for_a_day();
  EXPECT_EQ(store.volume->live().unsealed().bytes, 0U);
  const uint64_t before = store.disk->operations();
  idle_for_a_day();
  EXPECT_TRUE(store.holds(files));
  EXPECT_EQ(store.disk->operations(), before);
}

TEST_F(VolumeTest, AReaderWritesNothingAndFollowsContentsThatMove) {
  const uint64_t before = store.disk->operations();
  const auto reader = must(open_reader(TestStore::kPath, store.options()));
  EXPECT_EQ(as_writable(*reader), nullptr);
  EXPECT_EQ(store.disk->operations(), before);
  ASSERT_OK(compact(*store.volume, {.full = true}, no_progress));
  for (const auto& [path, bytes] : files) {
    EXPECT_EQ(
        must(reader->reader().read(reader->reader().view(), must(store.inode(path)).ino, 0, kMiB)),
        bytes);
  }
}

TEST_F(VolumeTest, ASettingIsStoredOnlyIfItIsValid) {
  ASSERT_OK(store.volume->configure("level", "7"));
  EXPECT_EQ(error_code(store.volume->configure("level", "20")), EINVAL);
  store.power_cut(0);
  ASSERT_OK(store.open());
  EXPECT_EQ(store.volume->settings().level, 7U);
}

}  // namespace
}  // namespace packfs

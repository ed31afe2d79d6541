// Damage to stored files: what reads give, what check says and what repair saves.

#include <algorithm>

#include "packer/integrity/repair.h"
#include "packer/upkeep/checkpoint.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// A checkpoint, two commits after it, and a synced log.
class Damaged : public testing::Test {
 protected:
  Damaged() {
    must(original.open());
    for (const char* prefix : {"old/", "middle/", "new/", "logged/"}) {
      must(original.volume->committer().seal());
      if (files.size() == 9) must(write_checkpoint(*original.volume, no_progress));
      sealed = files;
      Files added = noise_files(prefix, 8, 2500);
      if (files.empty()) added["old/large"] = noise(40'000, 1);
      must(original.put(added));
      files.merge(added);
    }
    must(original.volume->writer().sync());
    original.kill();
  }

  static RepairReport mend(TestStore& store) {
    RepairReport report;
    store.kill();
    store.volume = must(open_repairing(TestStore::kPath, store.options(), no_progress, report));
    must(repair(*store.volume, no_progress, report));
    return report;
  }

  // Fails the test for wrong bytes, and for an error that is not kDamaged or `tolerated`.
  std::set<std::string> unreadable(const TestStore& store, int tolerated = kDamaged) const {
    std::set<std::string> paths;
    for (const auto& [path, bytes] : files) {
      const auto read = store.get(path);
      EXPECT_TRUE(read ? *read == bytes : read.failed_with(kDamaged) || read.failed_with(tolerated))
          << path << ": " << succeeded(read).message();
      if (!read) paths.insert(path);
    }
    return paths;
  }

  static std::set<std::string> named_in(const std::vector<Damage>& damage) {
    std::set<std::string> paths;
    for (const Damage& each : damage) paths.insert(each.path);
    paths.erase("");
    return paths;
  }

  // For each file in `folder`, flips a bit or cuts it, at places from its first byte to its last.
  void for_each_damage(const std::string& folder,
                       const std::function<void(TestStore&, bool cut)>& expect) const {
    const uint64_t places = number_from_environment("PACKFS_DAMAGE_PLACES", 12);
    ASSERT_FALSE(original.stored(folder).empty());
    for (const std::string& path : original.stored(folder)) {
      const uint64_t size = must(original.disk->read_file(path)).size();
      for (uint64_t place = 0; size > 0 && place <= places && !HasFailure(); ++place) {
        const uint64_t at = (size - 1) * place / places;
        for (const bool cut : {false, true}) {
          SCOPED_TRACE(fmt::format("{} {} at {} of {}", cut ? "cut" : "flip", path, at, size));
          TestStore store = original;
          cut ? store.disk->cut(path, at) : store.disk->flip_bit(path, 8 * at + place % 8);
          EXPECT_NO_THROW(expect(store, cut));
        }
      }
    }
  }

  // The files that are where salvage puts them, given the log's directory by number.
  Files as_salvaged() const {
    Files expected = sealed;
    for (const auto& [path, bytes] : files) {
      if (!sealed.contains(path)) expected["lost+found/log/inode-1/" + path] = bytes;
    }
    return expected;
  }

  TestStore original;
  Files files, sealed;
};

TEST_F(Damaged, AContainerHarmsOnlyTheFilesThereAndCheckNamesThem) {
  size_t harmed = 0;
  for_each_damage("containers", [&](TestStore& store, bool cut) {
    must(store.open());
    const auto lost = unreadable(store);
    harmed += lost.size();
    EXPECT_LE(lost.size(), cut ? 9U : 2U);  // a container's files, or a frame's
    const CheckReport report = must(check(*store.volume, /*data=*/true, no_progress));
    EXPECT_EQ(named_in(report.damage), lost);
    EXPECT_EQ(report.damaged_containers.size(), 1U);
    if (cut) {
      EXPECT_EQ(named_in(must(check(*store.volume, /*data=*/false, no_progress)).damage), lost);
    }
    EXPECT_EQ(named_in(mend(store).losses), lost);
    EXPECT_EQ(unreadable(store), lost);
    for (const std::string& path : lost) must(store.remove(path));
    EXPECT_TRUE(store.is_sound());
  });
  EXPECT_GT(harmed, 0U);
}

TEST_F(Damaged, AMissingContainerIsAnErrorAndNotAnEmptyFile) {
  must(original.disk->remove(original.stored("containers").back()));
  ASSERT_OK(original.open());
  EXPECT_EQ(unreadable(original).size(), 8U);
  EXPECT_EQ(named_in(must(check(*original.volume, false, no_progress)).damage),
            unreadable(original));
}

TEST_F(Damaged, AnIndexHarmsNothing) {
  for_each_damage("index", [&](TestStore& store, bool) {
    must(store.open());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(mend(store).losses.empty());
    EXPECT_TRUE(store.volume->committed().index_is_sound());
    EXPECT_TRUE(store.is_sound());
  });
}

TEST_F(Damaged, ATimelineIsMendedFromTheIndex) {
  for_each_damage("timeline", [&](TestStore& store, bool) {
    if (const Status opened = store.open()) {
      EXPECT_TRUE(store.holds(files));
    } else {
      EXPECT_NE(opened.error().message.find("packfs repair"), std::string::npos)
          << opened.error().message;
    }
    EXPECT_TRUE(mend(store).losses.empty());
    store.power_cut(0);
    store.delete_folder("index");
    must(store.open());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(store.is_sound());
  });
}

TEST_F(Damaged, ALostTimelineObjectIsNoticedAndMendedFromTheIndex) {
  for (const std::string& path : original.stored("timeline")) {
    SCOPED_TRACE(path);
    TestStore store = original;
    must(store.disk->remove(path));
    EXPECT_EQ(error_code(store.open()), path.ends_with(".commit") ? kDamaged : 0);
    EXPECT_TRUE(mend(store).losses.empty());
    EXPECT_TRUE(store.holds(files));
  }
}

TEST_F(Damaged, ALostLastCommitIsNoticedWithoutTheIndex) {
  must(original.disk->remove(original.stored("timeline").back()));
  original.delete_folder("index");
  EXPECT_EQ(error_code(original.open()), kDamaged);
  mend(original);
  EXPECT_TRUE(original.holds(as_salvaged()));
}

TEST_F(Damaged, OneCopyOfTheCheckpointIsEnoughWithoutTheIndex) {
  ASSERT_OK(original.open());
  ASSERT_OK(original.volume->committer().seal());
  ASSERT_OK(write_checkpoint(*original.volume, no_progress));
  original.kill();
  original.delete_folder("index");
  ASSERT_EQ(original.stored("timeline").size(), 2U);
  for_each_damage("timeline", [&](TestStore& store, bool) {
    must(store.open());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(mend(store).losses.empty());
    EXPECT_TRUE(store.is_sound());
  });
}

TEST_F(Damaged, ATimelineWithoutTheIndexNeverShowsAWrongTree) {
  original.delete_folder("index");
  for_each_damage("timeline", [&](TestStore& store, bool) {
    if (const Status opened = store.open()) {
      unreadable(store);
    } else {
      EXPECT_EQ(opened.error().code, kDamaged) << opened.error().message;
    }
    const bool salvaged = !mend(store).losses.empty();
    EXPECT_TRUE(store.holds(salvaged ? as_salvaged() : files));
  });
}

TEST_F(Damaged, ASyncedLogIsReportedAndNotTakenForItsEnd) {
  size_t refused = 0;
  for_each_damage("log", [&](TestStore& store, bool cut) {
    if (const Status opened = store.open()) {
      const auto lost = unreadable(store);
      EXPECT_LE(lost.size(), 1U);
      EXPECT_EQ(named_in(must(check(*store.volume, true, no_progress)).damage), lost);
      EXPECT_EQ(unreadable(store), lost);
      return;
    } else {
      EXPECT_EQ(opened.error().code, kDamaged) << opened.error().message;
    }
    ++refused;
    EXPECT_TRUE(cut) << "the second copy of a record's head makes up for one flipped bit";
    EXPECT_FALSE(mend(store).losses.empty());
    for (const auto& [path, bytes] : sealed) EXPECT_EQ(must(store.get(path)), bytes);
    EXPECT_TRUE(std::ranges::any_of(store.stored("log"),
                                    [](auto& path) { return path.ends_with(".damaged"); }));
    store.power_cut(0);
    EXPECT_OK(store.open());
  });
  EXPECT_GT(refused, 0U);
}

TEST_F(Damaged, ALostLogIsReportedAndTheCommitsAreKept) {
  original.delete_folder("log");
  EXPECT_EQ(error_code(original.open()), kDamaged);
  EXPECT_FALSE(mend(original).losses.empty());
  EXPECT_TRUE(original.holds(sealed));
}

TEST_F(Damaged, TheSettingsFileGivesTheRightTreeOrAnError) {
  for_each_damage("packfs.conf", [&](TestStore& store, bool) {
    const auto before = store.stored("containers");
    if (store.open()) {
      EXPECT_TRUE(store.holds(files));
    }
    EXPECT_EQ(store.stored("containers"), before);
  });
}

TEST_F(Damaged, SalvageNeedsOnlyTheContainersAndDestroysNothing) {
  original.delete_folder("timeline");
  original.delete_folder("index");
  const uint64_t old_bytes = original.stored_bytes("containers") + original.stored_bytes("log");
  EXPECT_EQ(error_code(original.open()), kDamaged);
  EXPECT_TRUE(named_in(mend(original).losses).contains("lost+found/log"));
  EXPECT_TRUE(original.holds(as_salvaged()));
  EXPECT_TRUE(original.is_sound());
  EXPECT_GE(original.stored_bytes("salvage"), old_bytes);
}

TEST_F(Damaged, SalvagePassesOverDamageInAContainer) {
  for (const char* folder : {"timeline", "index", "log"}) original.delete_folder(folder);
  files = sealed;
  files.erase("old/large");  // in parts: salvage only warns that it may be incomplete
  for_each_damage("containers", [&](TestStore& store, bool cut) {
    EXPECT_FALSE(mend(store).losses.empty());
    EXPECT_LE(unreadable(store, ENOENT).size(), cut ? 8U : 2U);
  });
}

TEST_F(Damaged, ARepairThatCrashesIsFinishedByTheNext) {
  original.delete_folder("timeline");
  for (const bool salvage : {false, true}) {
    if (salvage) original.delete_folder("index");
    bool crashed = true;
    for (uint64_t point = 0; crashed; point += crash_stride()) {
      TestStore store = original;
      store.disk->crash_after(point);
      RepairReport report;
      std::ignore = open_repairing(TestStore::kPath, store.options(), no_progress, report);
      crashed = store.disk->crashed();
      SCOPED_TRACE(fmt::format("salvage {}, operation {}", salvage, point));
      point % 3 == 0 ? store.kill() : store.power_cut(point);
      const Files expected = salvage ? as_salvaged() : files;
      if (store.open()) {
        ASSERT_TRUE(store.holds(expected));
      }
      mend(store);
      ASSERT_TRUE(store.holds(expected));
    }
  }
}

}  // namespace
}  // namespace packfs

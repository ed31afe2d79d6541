// Damage to leaves: what it costs until repair, what check says, and what repair brings back.

#include <algorithm>

#include "index/tree/past_table.h"
#include "packer/engine/leaves/leaf_cursors.h"
#include "packer/history/expire.h"
#include "packer/history/feed.h"
#include "packer/history/restore.h"
#include "packer/history/snapshots.h"
#include "packer/integrity/repair.h"
#include "packer/integrity/scrub.h"
#include "packer/objects/local_store.h"
#include "packer/replication/open.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/compact.h"
#include "packer/upkeep/leaf_upkeep.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

std::string leaf_object_of(const LeafRecord& leaf) {
  return container_format::object_name(container_format::Name{leaf.generation, leaf.object()});
}

// One line for each.
std::string lines_of(const std::vector<Damage>& damage) {
  std::string text;
  for (const Damage& each : damage) text += fmt::format("{}: {}\n", each.path, each.cause);
  return text;
}

testing::AssertionResult tells(const std::vector<Damage>& damage, std::string_view words) {
  const std::string text = lines_of(damage);
  return testing::AssertionResult(text.find(words) != std::string::npos) << text;
}

// Two commits, each with a leaf object. The first has two leaves of "a" and one of "b"; the second
// has one of "c". The directories share their files' names.
class LeafDamage : public testing::Test {
 protected:
  LeafDamage() {
    must(store.open());
    add("a/", 8);
    add("b/", 4);
    seal();
    add("c/", 4);
    seal();
  }

  void add(const std::string& prefix, size_t count) {
    Files added = noise_files(prefix, count, 300, files.size());
    added.begin()->second.clear();
    must(store.put(added));
    files.merge(added);
  }
  void seal() const { must(store.volume->committer().seal()); }
  void reopen() {
    store.kill();
    must(store.open());
  }

  void rename(const std::string& from, const std::string& to) {
    const auto parent = [&](auto& path) {
      return must(store.inode(std::string(directory_of(path)))).ino;
    };
    must(store.volume->writer().apply(change::Rename{parent(from), std::string(base_name(from)),
                                                     parent(to), std::string(base_name(to))}));
    files.erase(to);
    for (const auto& [path, bytes] : std::exchange(files, {}))
      files[is_within(path, from) ? to + path.substr(from.size()) : path] = bytes;
  }

  std::vector<LeafRecord> leaves() const {
    return must(all_records<LeafRecord>(*store.state(), keys::kLeaves));
  }
  // Flips a bit in the first leaf that keeps files of a directory.
  void harm(const std::string& directory) {
    const Ino ino = must(store.inode(directory)).ino;
    const auto all = leaves();
    const auto leaf = std::ranges::find_if(
        all, [&](auto& each) { return each.directory == ino && each.kept() > 0; });
    ASSERT_NE(leaf, all.end());
    store.disk->flip_bit(join_path(TestStore::kPath, leaf_object_of(*leaf)), 8 * leaf->offset + 77);
    reopen();
  }
  void lose_all_leaves() {
    store.delete_folder("leaves");
    reopen();
  }

  static RepairReport mend(TestStore& which) {
    RepairReport report;
    must(repair(*which.volume, no_progress, report));
    return report;
  }

  // Fails the test for a wrong byte, and for any error but kDamaged.
  size_t count_unreadable(const TestStore& which) const {
    return std::ranges::count_if(files, [&](const auto& file) {
      const auto read = which.get(file.first);
      EXPECT_TRUE(read ? *read == file.second : read.failed_with(kDamaged)) << file.first;
      return !read;
    });
  }

  // How many entries stand for damaged leaves, and how many for files.
  static std::pair<size_t, size_t> listed(const Table& table) {
    std::pair<size_t, size_t> counts;
    must(Tree(table).walk(kRootIno, "", [&](auto& path, Link, const Inode& inode) {
      if (inode.is_file())
        ++(base_name(path).starts_with(kUnreadablePrefix) ? counts.first : counts.second);
      return true;
    }));
    return counts;
  }

  void expect_costs_and_mends(TestStore& which, size_t lost_leaves) const {
    must(which.open());
    EXPECT_EQ(count_unreadable(which), 4 * lost_leaves);
    EXPECT_EQ(listed(*which.state()), std::pair(lost_leaves, files.size() - 4 * lost_leaves));
    EXPECT_FALSE(which.volume->health().damage().empty());
    EXPECT_EQ(lines_of(mend(which).losses), "");
    EXPECT_TRUE(which.holds(files));
    EXPECT_TRUE(which.volume->health().damage().empty());
  }

  TestStore store;
  Files files;
};

TEST_F(LeafDamage, AFlippedBitCostsOneLeafAndACutThoseAfterIt) {
  const auto all = leaves();
  ASSERT_EQ(all.size(), 4U);
  store.kill();
  for (const LeafRecord& leaf : all) {
    const std::string path = join_path(TestStore::kPath, leaf_object_of(leaf));
    // The frame's header, its columns, and the hashes.
    for (const uint64_t at : {uint64_t{0}, leaf.stored_bytes / 3, leaf.stored_bytes - 1}) {
      SCOPED_TRACE(fmt::format("{} at {}", path, leaf.offset + at));
      TestStore flipped = store;
      flipped.disk->flip_bit(path, 8 * (leaf.offset + at));
      expect_costs_and_mends(flipped, 1);
      EXPECT_EQ(flipped.stored("salvage").size(), 1U);
    }
    TestStore cut = store;
    cut.disk->cut(path, leaf.offset + 1);
    expect_costs_and_mends(cut, std::ranges::count_if(all, [&](const LeafRecord& other) {
                             return other.object() == leaf.object() && other.offset >= leaf.offset;
                           }));
  }
}

TEST_F(LeafDamage, ObjectsThatAreDeletedOrSwappedAreRebuilt) {
  store.kill();
  const auto paths = store.stored("leaves");
  TestStore deleted = store, swapped = store;
  must(deleted.disk->remove(paths[0]));
  expect_costs_and_mends(deleted, 3);
  must(swapped.disk->replace_file(paths[0], must(store.disk->read_file(paths[1]))));
  must(swapped.disk->replace_file(paths[1], must(store.disk->read_file(paths[0]))));
  expect_costs_and_mends(swapped, 4);
  store.delete_folder("leaves");
  expect_costs_and_mends(store, 4);
}

TEST_F(LeafDamage, RestoreBringsBackTheOtherFilesAndThenFails) {
  harm("a");
  const Status restored = restore(*store.volume, {"a", "again", store.state()->commit()},
                                  no_progress, [](auto&, auto) { return Status(); });
  EXPECT_TRUE(restored.failed_with(kDamaged));
  EXPECT_EQ(must(store.inode("again")).size, 4U);
  EXPECT_EQ(must(store.get("again/007")), files.at("a/007"));
}

TEST_F(LeafDamage, CheckNamesTheDirectoryOnceAndNothingElse) {
  must(store.disk->remove(store.stored("leaves")[0]));
  reopen();
  for (const bool data : {false, true}) {
    const auto damage = must(check(*store.volume, data, no_progress)).damage;
    EXPECT_EQ(damage.size(), 3U) << lines_of(damage);  // with the object
    EXPECT_TRUE(tells(damage, "a: 8 files of this directory cannot be read"));
    EXPECT_TRUE(tells(damage, "b: 4 files of this directory cannot be read"));
  }
}

TEST_F(LeafDamage, CheckCatchesRowsThatDisagreeWithTheLeaves) {
  store.kill();
  for (const std::string_view prefix : {keys::kLeafOrder, keys::kNameLeaves, keys::kInodeLeaves,
                                        keys::kContentLeaves, keys::kLeaves}) {
    SCOPED_TRACE(prefix);
    TestStore forged = store;
    must(forged.open());
    must(forged.volume->committer().commit(CommitKind::kRepair, [&](CommitBuilder& commit) {
      std::string last;
      must(commit.base()->scan(prefix, [&](std::string_view key, auto) {
        last = key;
        return true;
      }));
      commit.overlay().erase(last);
      return Status();
    }));
    EXPECT_TRUE(
        tells(must(check(*forged.volume, false, no_progress)).damage, "does not match the leaves"));
  }
}

TEST_F(LeafDamage, TheScrubFindsALeafThatNobodyHasRead) {
  harm("c");
  const auto interval = static_cast<int64_t>(store.volume->settings().scrub_interval_seconds);
  ASSERT_OK(scrub_if_due(*store.volume, no_progress));
  ASSERT_TRUE(store.volume->health().damage().empty());
  store.now.seconds += interval;
  ASSERT_OK(scrub_if_due(*store.volume, no_progress));
  EXPECT_TRUE(store.volume->health().damage().contains(leaf_object_of(leaves().back())));
}

TEST_F(LeafDamage, AFileThatBecameRowsDoesNotHideTheDamage) {
  const Snapshot before = must(create_snapshot(*store.volume, "before"));
  must(store.volume->writer().apply(
      change::SetAttributes{.ino = must(store.inode("c/003")).ino, .mode = 0600}));
  rename("c/002", "b/moved");
  seal();
  harm("c");
  EXPECT_EQ(listed(*store.state()), std::pair(size_t{1}, files.size() - 2));
  EXPECT_EQ(listed(PastTable(store.state(), before.commit)),
            std::pair(size_t{1}, files.size() - 2));
  EXPECT_TRUE(tells(mend(store).losses, "snapshot 'before' lacks"));
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

TEST_F(LeafDamage, WritingSnapshotsAndUpkeepGoOnAndLoseNothing) {
  harm("a");
  EXPECT_EQ(error_code(store.put("a/001", "x")), kDamaged);
  EXPECT_EQ(error_code(store.remove("a/001")), kDamaged);
  ASSERT_OK(store.put("a/new", files["a/new"] = "new"));
  ASSERT_OK(store.remove("a/005"));
  files.erase("a/005");
  seal();
  rename("a", "moved");
  add("a/", 4);
  ASSERT_OK(create_snapshot(*store.volume, "s"));
  ASSERT_OK(delete_snapshot(*store.volume, "s"));
  ASSERT_OK(compact(*store.volume, {}, no_progress));
  EXPECT_TRUE(
      tells(must(compact(*store.volume, {.full = true}, no_progress)).damage, "damaged leaf"));
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  EXPECT_EQ(count_unreadable(store), 4U);
  mend(store);
  EXPECT_TRUE(store.holds(files));
  ASSERT_OK(compact(*store.volume, {.full = true}, no_progress));
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

TEST_F(LeafDamage, ExpiryDeletesTheOtherFiles) {
  harm("a");
  store.now.seconds += 100;
  ASSERT_OK(expire(*store.volume, {"", 10}, no_progress, [](auto&, auto&) { return Status(); }));
  EXPECT_EQ(listed(*store.state()), std::pair(size_t{1}, size_t{0}));
  mend(store);
  std::erase_if(files, [](auto& file) { return file.first > "a/003"; });
  EXPECT_TRUE(store.holds(files));
}

TEST_F(LeafDamage, RepairKeepsAttributesAndTellsTheFeed) {
  store.now.seconds += 100;
  add("d/", 4);
  const Inode before =
      must(store.volume->writer().apply(change::SetAttributes{.ino = must(store.inode("d/001")).ino,
                                                              .mode = 0640,
                                                              .uid = 7,
                                                              .gid = 8,
                                                              .mtime = Time{1234}}));
  seal();
  harm("d");
  mend(store);
  const Inode after = must(store.inode("d/001"));
  EXPECT_EQ(std::tie(after.mode, after.uid, after.gid, after.mtime),
            std::tie(before.mode, before.uid, before.gid, before.mtime));
  std::multiset<std::string> created;
  must(read_feed(*store.volume, {}, [&](auto&, const Event& event) {
    if (event.type == Event::Type::kFile) created.insert(event.path);
    return Status();
  }));
  EXPECT_TRUE(std::ranges::equal(created, files, {}, {}, &Files::value_type::first));
  harm("d");
  EXPECT_EQ(lines_of(mend(store).losses), "");
  EXPECT_TRUE(store.holds(files));
}

TEST_F(LeafDamage, HistoryTellsWhichOfTwoSwappedDirectoriesIsWhich) {
  store.overrides = small_settings({{"keep", "1d"}});
  reopen();
  rename("a", "x");
  rename("b", "a");
  rename("x", "b");
  seal();
  lose_all_leaves();
  EXPECT_EQ(lines_of(mend(store).losses), "");
  EXPECT_TRUE(store.holds(files));
}

TEST_F(LeafDamage, WithoutHistoryOrFeedARenamedDirectoryIsFoundByItsNames) {
  rename("c", "renamed");
  seal();
  store.now.seconds += static_cast<int64_t>(store.volume->settings().keep_feed_seconds) + 1;
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  lose_all_leaves();
  EXPECT_TRUE(tells(mend(store).losses, "renamed: 4 files are back as they were when packed"));
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

TEST_F(LeafDamage, TheNewestVersionComesBackAndARenamedFileIsKeptInSalvage) {
  ASSERT_OK(store.put("c/001", files["c/001"] = "newer"));
  rename("b/002", "b/renamed");
  seal();
  ASSERT_OK(fold_into_leaves(*store.volume, {.thorough = true}, no_progress));
  lose_all_leaves();
  const Container holder = store.containers().front();
  EXPECT_TRUE(tells(mend(store).losses, "b: 1 files are lost with their names"));
  files.erase("b/renamed");
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
  EXPECT_TRUE(store.disk->exists(fmt::format("{}/salvage/{}", TestStore::kPath,
                                             base_name(container_format::object_name(holder)))));
}

TEST_F(LeafDamage, AnOldVersionNeverReplacesANewFileAndADeletedOneIsSaidToBeBack) {
  store.overrides = small_settings({{"keep", "1d"}});
  reopen();
  ASSERT_OK(store.remove("c/001"));
  ASSERT_OK(store.put("c/001", files["c/001"] = "newer"));
  ASSERT_OK(store.remove("c/002"));
  for (const auto& [path, bytes] : noise_files("b/", 4, 0)) {
    ASSERT_OK(store.remove(path));
    files.erase(path);
  }
  ASSERT_OK(store.remove("b"));
  seal();
  lose_all_leaves();
  const auto losses = mend(store).losses;
  EXPECT_TRUE(tells(losses, "c: 1 files that had been deleted may be back"));
  EXPECT_TRUE(tells(losses, "4 old versions of files are lost"));
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

TEST_F(LeafDamage, ALeafWhoseContainerIsGoneTooIsALoss) {
  must(store.disk->remove(store.stored("containers").back()));
  harm("c");
  EXPECT_TRUE(tells(mend(store).losses, "c: 4 files are lost"));
  std::erase_if(files, [](auto& file) { return is_within(file.first, "c"); });
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

TEST_F(LeafDamage, ALoggedChangeToOneOfItsFilesIsReportedAndTheRestOfTheLogKept) {
  ASSERT_OK(store.put("c/001", "changed"));
  ASSERT_OK(store.put("c/new", files["c/new"] = "new"));
  store.kill();
  store.delete_folder("leaves");
  EXPECT_EQ(error_code(store.open()), kDamaged);
  RepairReport report;
  store.volume = must(open_repairing(TestStore::kPath, store.options(), no_progress, report));
  ASSERT_OK(repair(*store.volume, no_progress, report));
  EXPECT_TRUE(tells(report.losses, "of the log could not be used"));
  EXPECT_TRUE(store.holds(files));
}

TEST_F(LeafDamage, ARepairThatCrashesIsFinishedByTheNext) {
  harm("a");
  store.kill();
  bool crashed = true;
  for (uint64_t point = 0; crashed; ++point) {
    SCOPED_TRACE(point);
    TestStore copy = store;
    ASSERT_OK(copy.open());
    copy.disk->crash_after(point);
    RepairReport report;
    std::ignore = repair(*copy.volume, no_progress, report);
    crashed = copy.disk->crashed();
    point % 3 == 0 ? copy.kill() : copy.power_cut(point);
    ASSERT_OK(copy.open());
    ASSERT_EQ(count_unreadable(copy) % 4, 0U);
    ASSERT_EQ(lines_of(mend(copy).losses), "");
    ASSERT_TRUE(copy.holds(files));
  }
}

TEST(RemoteLeafDamage, OneSoundCopyOfEachLeafIsEnough) {
  enum class Harm : uint8_t { kNone, kFlipFirst, kFlipLast, kDelete };
  using enum Harm;
  const Files files = noise_files("a/", 8, 300);
  for (const auto& [here, there] : {std::pair(kFlipFirst, kNone),
                                    {kDelete, kNone},
                                    {kNone, kFlipFirst},
                                    {kNone, kDelete},
                                    {kFlipFirst, kFlipLast}}) {
    SCOPED_TRACE(fmt::format("{} {}", static_cast<int>(here), static_cast<int>(there)));
    FakeDisk remote;
    const auto connect = [&](TestStore& machine) {
      RemoteAccess how;
      how.state_directory = TestStore::kPath;
      how.connector = [&](auto&, auto) -> Result<std::unique_ptr<ObjectStore>> {
        return std::make_unique<LocalStore>(remote, "/");
      };
      machine.volume = must(open_writer("s3://bucket/store", machine.options(), how));
    };
    const auto harm = [](FakeDisk& disk, Harm how) {
      for (const std::string& path : disk.files()) {
        if (how == kNone || !path.ends_with(".leaves")) continue;
        const uint64_t bits = 8 * must(disk.read_file(path)).size();
        how == kDelete ? must(disk.remove(path))
                       : disk.flip_bit(path, how == kFlipFirst ? 0 : bits - 1);
      }
    };
    TestStore writer, heir;
    connect(writer);
    ASSERT_OK(writer.put(files));
    const Inode before = must(writer.inode("a/001"));
    ASSERT_OK(writer.volume->flush());
    writer.kill();
    harm(*writer.disk, here);
    harm(remote, there);
    connect(writer);
    // A writer that has taken the store over has no copies of its own either.
    EXPECT_EQ(static_cast<bool>(writer.is_sound()), here == kDelete);
    EXPECT_TRUE(writer.holds(files));
    RepairReport report;
    ASSERT_OK(repair(*writer.volume, no_progress, report));
    EXPECT_EQ(lines_of(report.losses), "");
    ASSERT_OK(writer.volume->close());
    connect(heir);
    EXPECT_TRUE(heir.holds(files));
    EXPECT_EQ(must(heir.inode("a/001")).ino, before.ino);
    EXPECT_TRUE(heir.is_sound());
  }
}

}  // namespace
}  // namespace packfs

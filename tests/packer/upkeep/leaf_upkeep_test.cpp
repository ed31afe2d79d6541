#include "packer/upkeep/leaf_upkeep.h"

#include "packer/history/snapshots.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/housekeeper.h"
#include "tests/support/tables.h"
#include "tests/support/tree_picture.h"

namespace packfs {
namespace {

class TendingLeaves : public testing::Test {
 protected:
  TendingLeaves() { must(store.open()); }

  WritableVolume& volume() const { return *store.volume; }

  void seal(const Files& added) {
    must(store.put(added));
    for (const auto& [path, bytes] : added) files[path] = bytes;
    must(volume().committer().seal());
  }

  void remove(const std::string& path) {
    must(store.remove(path));
    files.erase(path);
  }

  // Too few files in a commit for a leaf: 20 in each of two directories.
  void trickle() {
    for (int commit = 0; commit < 10; ++commit) {
      for (const char* directory : {"a", "b"})
        seal(noise_files(fmt::format("{}/{}-", directory, commit), 2, 100));
    }
    ASSERT_TRUE(store.leaves().empty());
  }

  // Leaves that are full, thin and hollow, with rows among them, and with a past.
  void churn() {
    trickle();
    for (const char* prefix : {"a/x", "a/y", "c/"}) seal(noise_files(prefix, 20, 100));
    must(create_snapshot(volume(), "kept"));
    for (const auto& [path, bytes] : noise_files("a/x", 17, 1)) remove(path);
    must(volume().writer().apply(
        change::HardLink{must(store.inode("c/004")).ino, kRootIno, "link"}));
    files["link"] = files["c/004"];
    seal({{"a/y003", "anew"}, {"c/010", "anew"}, {"a/empty", ""}});
  }

  void keep_house(Housekeeper& housekeeper, int periods) {
    while (periods-- > 0) {
      store.now.seconds += 2 * kHour;
      must(housekeeper.run(no_progress));
    }
  }

  size_t rows_under(std::string_view prefix) const {
    return must(records_in(store.state()->rows(), prefix)).size();
  }

  void TearDown() override {
    store.power_cut(0);
    ASSERT_OK(store.open());
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(store.is_sound());
    EXPECT_EQ(store.stored("leaves").size(), rows_under(keys::kLeafObjects));
  }

  TestStore store{small_settings({{"leaf-files", "16"}})};
  Files files;
};

TEST_F(TendingLeaves, CompactFoldsATrickle) {
  trickle();
  const TreePicture before = picture_of(store);
  must(compact(volume(), {}, no_progress));
  EXPECT_EQ(store.files_in_leaves(), 40U);
  EXPECT_EQ(store.leaves().size(), 4U);
  EXPECT_EQ(rows_under(keys::kContents), 0U);
  EXPECT_EQ(picture_of(store), before);
}

TEST_F(TendingLeaves, TheHousekeeperFoldsATrickleOnceItIsQuiet) {
  Housekeeper housekeeper(volume());
  trickle();
  keep_house(housekeeper, 1);
  EXPECT_EQ(store.files_in_leaves(), 0U);
  keep_house(housekeeper, 1);
  EXPECT_EQ(store.files_in_leaves(), 40U);
}

TEST_F(TendingLeaves, ThinLeavesAreJoinedAndTheirObjectsMerged) {
  must(volume().configure("keep-feed", "0"));
  must(volume().configure("leaf-files", "4"));
  for (int commit = 0; commit < 8; ++commit)
    seal(noise_files(fmt::format("d/{}-", commit), 4, 100));
  ASSERT_EQ(store.stored("leaves").size(), 8U);
  must(volume().configure("leaf-files", "16"));
  must(compact(volume(), {}, no_progress));
  EXPECT_EQ(store.leaves().size(), 2U);
  EXPECT_EQ(store.stored("leaves").size(), 1U);
}

TEST_F(TendingLeaves, FilesThatOnlyASnapshotHoldsAreFolded) {
  trickle();
  const CommitNumber commit = must(create_snapshot(volume(), "kept")).commit;
  const TreePicture then = picture_of(store);
  while (!files.empty()) remove(std::string(files.begin()->first));
  must(clean(volume(), {}, no_progress));
  ASSERT_GE(rows_under(keys::kHistory), 3 * 40U);
  must(compact(volume(), {}, no_progress));
  EXPECT_LT(rows_under(keys::kHistory), 10U);
  EXPECT_EQ(rows_under(keys::kContents), 0U);
  EXPECT_EQ(store.files_in_leaves(), 0U);
  EXPECT_EQ(picture_at(store, commit), then);
}

TEST_F(TendingLeaves, ASecondRoundCommitsNothing) {
  churn();
  for (const bool thorough : {false, true}) {
    const auto round = [&] {
      must(fold_into_leaves(volume(), {.thorough = thorough}, no_progress));
      must(repack_leaves(volume(), /*eager=*/thorough, no_progress));
      return store.state()->commit();
    };
    const CommitNumber first = round();
    EXPECT_EQ(round(), first) << thorough;
  }
  EXPECT_GE(store.files_in_leaves(), files.size() - 6);
}

TEST_F(TendingLeaves, TheHousekeeperComesToRest) {
  Housekeeper housekeeper(volume());
  churn();
  keep_house(housekeeper, 4);
  const CommitNumber rested = store.state()->commit();
  keep_house(housekeeper, 4);
  EXPECT_EQ(store.state()->commit(), rested);
}

TEST_F(TendingLeaves, LeavesMayBeTurnedOffWhileRowsAreFolded) {
  churn();
  const TreePicture before = picture_of(store);
  const CommitNumber commit = store.state()->commit();
  ASSERT_OK(fold_into_leaves(volume(), {},
                             [&](auto...) { return volume().configure("leaf-files", "0"); }));
  EXPECT_GT(store.state()->commit(), commit);
  EXPECT_EQ(picture_of(store), before);
  ASSERT_OK(volume().tidy());
}

TEST_F(TendingLeaves, DeletingEverythingLeavesNothingBehind) {
  churn();
  must(compact(volume(), {}, no_progress));
  while (!files.empty()) remove(std::string(files.begin()->first));
  for (const char* directory : {"a", "b", "c"}) must(store.remove(directory));
  must(delete_snapshot(volume(), "kept"));
  must(clean(volume(), {}, no_progress));
  EXPECT_FALSE(store.leaves().empty()) << "the feed still needs their names";
  store.now.seconds += static_cast<int64_t>(volume().settings().keep_feed_seconds) + 1;
  must(clean(volume(), {}, no_progress));
  for (const std::string_view prefix :
       {keys::kLeaves, keys::kLeafOrder, keys::kLeafObjects, keys::kNameLeaves, keys::kInodeLeaves,
        keys::kContentLeaves, keys::kContents, keys::kContainers, keys::kHistory}) {
    EXPECT_EQ(rows_under(prefix), 0U) << prefix;
  }
  EXPECT_EQ(rows_under(keys::kTree), 2U) << "the root and the totals";
  EXPECT_EQ(store.stored("leaves"), std::vector<std::string>());
}

}  // namespace
}  // namespace packfs

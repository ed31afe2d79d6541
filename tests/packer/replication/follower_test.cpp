#include "packer/replication/follower.h"

#include <algorithm>

#include "packer/replication/open.h"
#include "packer/upkeep/checkpoint.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Following : public testing::Test {
 protected:
  Following() {
    must(store.open());
    must(store.put({{"changed", "1"}, {"same", "1"}}));
    must(store.volume->flush());
    reader =
        must(open_reader(TestStore::kPath, {.disk = store.disk.get(), .committed_only = true}));
    follower.emplace(*reader);
  }

  Ino ino(const std::string& path) const { return must(store.inode(path)).ino; }
  std::string shown() const {
    return must(reader->reader().read(reader->reader().view(), ino("changed"), 0, kMiB));
  }

  TestStore store;
  std::unique_ptr<Volume> reader;
  std::optional<Follower> follower;
};

TEST_F(Following, ShowsOnlyCommitsAndNamesWhatTheyChanged) {
  ASSERT_OK(store.put("changed", "2"));
  EXPECT_TRUE(must(follower->follow(false)).empty());
  ASSERT_OK(store.volume->flush());
  EXPECT_EQ(shown(), "1");
  EXPECT_EQ(must(follower->follow(false)), std::vector{ino("changed")});
  EXPECT_EQ(shown(), "2");
}

TEST_F(Following, AfterACheckpointAllThatTheKernelKnowsIsStale) {
  reader->live().references().hold(ino("same"));
  ASSERT_OK(store.put("changed", "2"));
  ASSERT_OK(store.volume->flush());
  ASSERT_OK(write_checkpoint(*store.volume, no_progress));
  EXPECT_EQ(must(follower->follow(false)), (std::vector{kRootIno, ino("same")}));
}

TEST_F(Following, GoesBackOnlyIfItMay) {
  ASSERT_OK(store.disk->remove(
      join_path(TestStore::kPath, store.state()->timeline().runs().back()->name())));
  EXPECT_EQ(error_code(follower->follow(false)), EIO);
  EXPECT_EQ(shown(), "1");
  ASSERT_OK(follower->follow(true));
  EXPECT_EQ(reader->state()->commit(), 0U);
}

}  // namespace
}  // namespace packfs

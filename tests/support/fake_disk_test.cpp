#include "tests/support/fake_disk.h"

#include <set>

#include "tests/support/expect.h"

namespace packfs {
namespace {

using Paths = std::vector<std::string>;

class FakeDiskTest : public testing::Test {
 protected:
  FakeDiskTest() {
    must(disk.replace_file("/file", "old"));
    file = must(disk.open("/file", OpenMode::kUpdate));
  }

  FakeDisk disk;
  std::shared_ptr<File> file;
};

TEST_F(FakeDiskTest, PowerCutForgetsUnsyncedDataAndNames) {
  must(file->write(0, "newer"));
  must(must(disk.open("/nameless", OpenMode::kUpdate))->sync());
  must(disk.make_directory("/folder"));
  must(disk.replace_file("/folder/synced", "in a folder that is not"));
  must(disk.remove("/file"));
  disk.power_cut(0);
  EXPECT_EQ(disk.files(), Paths{"/file"});
  EXPECT_EQ(must(disk.read_file("/file")), "old");
}

TEST_F(FakeDiskTest, PowerCutKeepsAnySubsetOfPagesAndRenamesAtomically) {
  must(file->write(0, std::string(8192, 'x')));
  must(disk.rename("/file", "/moved", false));
  std::set<std::string> outcomes;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    const auto copy = disk.clone();
    copy->power_cut(seed);
    ASSERT_EQ(copy->files().size(), 1U);
    outcomes.insert(copy->files()[0] + must(copy->read_file(copy->files()[0])));
  }
  EXPECT_EQ(outcomes.size(), 8U);
}

TEST_F(FakeDiskTest, KillKeepsWritesButNotFilesOrLocks) {
  must(file->write(0, "new"));
  EXPECT_TRUE(must(file->try_lock()));
  EXPECT_FALSE(must(must(disk.open("/file", OpenMode::kRead))->try_lock()));
  disk.kill();
  EXPECT_EQ(error_code(file->sync()), EIO);
  EXPECT_TRUE(must(must(disk.open("/file", OpenMode::kRead))->try_lock()));
  EXPECT_EQ(must(disk.read_file("/file")), "new");
  disk.power_cut(0);
  EXPECT_EQ(must(disk.read_file("/file")), "old");
}

TEST_F(FakeDiskTest, CrashTearsAWriteAndStopsEverything) {
  disk.crash_after(1);
  EXPECT_OK(file->write(0, "new"));
  EXPECT_FALSE(disk.crashed());
  EXPECT_EQ(error_code(file->write(3, std::string(1000, 'x'))), EIO);
  EXPECT_TRUE(disk.crashed());
  EXPECT_EQ(error_code(disk.remove("/file")), EIO);
  disk.kill();
  EXPECT_GT(disk.bytes_in("/"), 3U);
  EXPECT_LT(disk.bytes_in("/"), 1003U);
}

TEST_F(FakeDiskTest, DataOfAFailedSyncIsDurableOnlyIfWrittenAgain) {
  disk.fail_sync("file");
  must(file->write(0, "NEW"));
  EXPECT_EQ(error_code(file->sync()), EIO);
  must(file->write(0, "N"));
  EXPECT_OK(file->sync());
  EXPECT_EQ(must(disk.read_file("/file")), "NEW");
  disk.power_cut(3);
  EXPECT_EQ(must(disk.read_file("/file")), "Nld");
}

TEST_F(FakeDiskTest, SpaceReturnsWhenAFileHasNoNameAndIsClosed) {
  disk.set_capacity(10);
  auto reserve = must(disk.occupy("/", 5));
  EXPECT_EQ(error_code(disk.occupy("/", 5)), ENOSPC);
  EXPECT_EQ(error_code(file->write(3, "12345")), ENOSPC);
  must(disk.remove("/file"));
  EXPECT_EQ(must(file->read(0, 100)), "old12");
  reserve.reset();
  EXPECT_EQ(must(disk.space("/")).free_bytes, 5U);
  file.reset();
  EXPECT_EQ(must(disk.space("/")).free_bytes, 10U);
}

TEST_F(FakeDiskTest, DamageIsDurableAndSparesTheOriginalOfAClone) {
  const auto copy = disk.clone();
  copy->flip_bit("/file", 8);
  copy->cut("/file", 2);
  copy->power_cut(0);
  EXPECT_EQ(must(copy->read_file("/file")), "om");
  EXPECT_EQ(must(disk.read_file("/file")), "old");
}

}  // namespace
}  // namespace packfs

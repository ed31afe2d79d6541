#include <algorithm>

#include "tests/support/test_store.h"

namespace packfs {
namespace {

size_t damaged_segments(const TestStore& store) {
  return std::ranges::count_if(store.stored("log"),
                               [](auto& path) { return path.ends_with(".damaged"); });
}

TEST(Sealing, AppendsDoNotCopyMoreThanTheDiskHolds) {
  TestStore store(Overrides{{"keep", "1d"}});
  store.disk->set_capacity(32 * kMiB);
  must(store.open());
  Files files = noise_files("f", 50, 400 * kKiB);
  must(store.put(files));
  must(store.volume->committer().seal());
  for (auto& [path, bytes] : files) {
    must(store.volume->writer().write(must(store.inode(path)).ino, bytes.size(), "line"));
    bytes += "line";
  }
  ASSERT_OK(store.volume->committer().seal());
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

TEST(Sealing, BytesLostFromTheLogFailFsyncAndKeepOnlyTheirSegment) {
  TestStore store;
  must(store.open());
  must(store.put("hit", noise(5000, 1)));
  store.disk->flip_bit(store.stored("log").front(), 8 * uint64_t{3000});
  must(store.volume->committer().seal());
  const Ino hit = must(store.inode("hit")).ino;
  EXPECT_EQ(error_code(store.volume->health().tell_lost_data(kRootIno)), EIO);
  EXPECT_OK(store.volume->health().tell_lost_data(kRootIno));
  EXPECT_EQ(error_code(store.volume->health().tell_lost_data(hit)), EIO);
  EXPECT_FALSE(store.volume->health().problems().empty());
  must(store.put("later", "sound"));
  must(store.volume->committer().seal());
  EXPECT_EQ(damaged_segments(store), 1U);
}

}  // namespace
}  // namespace packfs

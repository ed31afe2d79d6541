#include "packer/transfer/mirror.h"

#include "tests/support/files_source.h"

namespace packfs {
namespace {

Status mirror_files(TestStore& store, const Files& files, const Progress& progress = no_progress) {
  FilesSource source(files);
  ImportReport report;
  return mirror_tree(*store.volume, source, {}, {}, progress, {}, report);
}

TEST(Mirror, ACrashAnywhereLeavesTheOldTreeOrTheNew) {
  Files old = noise_files("d/", 8, 200);
  old.merge(noise_files("gone/deep/", 4, 200));
  const Files next = noise_files("d/", 6, 30'000, 50);
  TestStore before;
  ASSERT_OK(before.open());
  ASSERT_OK(before.put(old));
  ASSERT_OK(before.volume->committer().seal());

  std::set<bool> outcomes;
  for (uint64_t point = 0;; ++point) {
    SCOPED_TRACE(point);
    TestStore store = before;
    ASSERT_OK(store.open());
    store.disk->crash_after(point);
    std::ignore = mirror_files(store, next);
    if (!store.disk->crashed()) break;
    store.power_cut(point);
    ASSERT_OK(store.open());
    const bool is_new = store.holds(next);
    ASSERT_TRUE(is_new || store.holds(old));
    ASSERT_TRUE(store.is_sound());
    outcomes.insert(is_new);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

TEST(Mirror, SparesWhatIsWrittenWhileItRuns) {
  TestStore store;
  ASSERT_OK(store.open());
  ASSERT_OK(store.put({{"gone/old", "old"}, {"kept", "old"}}));
  const Progress meddle = [&, done = false](auto...) mutable {
    return std::exchange(done, true) ? Status() : store.put("gone/late", "late");
  };
  ASSERT_OK(mirror_files(store, {{"kept", "newer"}}, meddle));
  EXPECT_TRUE(store.holds({{"gone/late", "late"}, {"kept", "newer"}}));
}

}  // namespace
}  // namespace packfs

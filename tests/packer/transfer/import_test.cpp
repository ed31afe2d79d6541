#include "tests/support/files_source.h"

namespace packfs {
namespace {

TEST(Import, ACrashAnywhereLeavesWholeFilesAndTheNextRunFinishes) {
  Files files = noise_files("d/", 8, 12'000);
  files["d/003-large"] = noise(150'000, 1);
  TestStore before;
  ASSERT_OK(before.open());
  ASSERT_OK(before.put("d/002", "old"));
  ASSERT_OK(before.volume->committer().seal());

  uint64_t resumed = 0;
  for (uint64_t point = 0;; point += crash_stride()) {
    SCOPED_TRACE(point);
    TestStore store = before;
    ASSERT_OK(store.open());
    store.disk->crash_after(point);
    std::ignore = import_files(*store.volume, files);
    if (!store.disk->crashed()) break;
    store.power_cut(point);
    ASSERT_OK(store.open());
    for (const auto& [path, bytes] : files) {
      const auto found = store.get(path);
      ASSERT_TRUE(found == bytes || (path == "d/002" ? found == "old" : found.failed_with(ENOENT)))
          << path;
    }
    const ImportReport report = must(import_files(*store.volume, files));
    resumed += report.unchanged > 0 && report.created > 0 ? 1 : 0;
    ASSERT_TRUE(store.holds(files));
    ASSERT_TRUE(store.is_sound());
  }
  EXPECT_GT(resumed, 0U);
}

}  // namespace
}  // namespace packfs

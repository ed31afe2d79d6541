// What a store costs over time, with the default settings. Figures go to --gtest_output.

#include <algorithm>

#include "packer/upkeep/housekeeper.h"
#include "packer/upkeep/usage.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

void record(const std::string& name, uint64_t value) {
  testing::Test::RecordProperty(name, std::to_string(value));
}

TEST(Space, DataThatDoesNotCompressTakesUnderOnePercentMore) {
  for (const uint64_t bytes : {16 * kKiB, 8 * kMiB}) {
    TestStore store{Overrides{}};
    must(store.open());
    must(store.put(noise_files("d/", 8 * kMiB / bytes, bytes)));
    must(store.volume->close());
    record(fmt::format("stored_for_8MiB_in_files_of_{}", bytes), store.stored_bytes("containers"));
    EXPECT_LT(store.stored_bytes("containers"), 8 * kMiB * 101 / 100) << bytes;
  }
}

void expect_shrinking(const Overrides& settings, const Overrides& fresh_settings) {
  const uint64_t count = number_from_environment("PACKFS_SHRINK_FILES", 10'000);
  TestStore store(settings);
  TestStore fresh(fresh_settings);
  must(store.open());
  must(fresh.open());
  Housekeeper housekeeper(*store.volume);
  const auto pass_a_minute = [&] {
    store.now.seconds += kMinute;
    must(store.volume->committer().seal_if_due());
    must(housekeeper.run(no_progress));
  };
  std::vector<std::pair<std::string, std::string>> files;
  for (uint64_t index = 0; index < count; ++index) {
    files.emplace_back(fmt::format("{}/{}", index / 1000, index), noise(200, index));
    must(store.put(files.back().first, files.back().second));
    if (index % (count / 4) == 0) pass_a_minute();
  }
  pass_a_minute();
  std::ranges::shuffle(files, std::mt19937_64(1));
  for (; files.size() > count / 10; files.pop_back()) {
    must(store.remove(files.back().first));
    if (files.size() % (count / 4) == 0) pass_a_minute();
  }
  pass_a_minute();
  pass_a_minute();

  const Files survivors(files.begin(), files.end());
  must(fresh.put(survivors));
  must(fresh.volume->committer().seal());
  for (const char* folder : {"containers", "timeline", "index"}) {
    record(folder, store.stored_bytes(folder));
    record(fmt::format("fresh_{}", folder), fresh.stored_bytes(folder));
  }
  EXPECT_LT(store.stored_bytes(), fresh.stored_bytes() * 3 / 2);
  EXPECT_TRUE(store.holds(survivors));
}

TEST(Space, DeletingNineFilesInTenShrinksTheStoreByItself) {
  const Overrides no_feed{{"keep", "0"}, {"keep-feed", "0"}};
  expect_shrinking(no_feed, no_feed);
}

// The feed names each file that has gone, which takes more than leaves do for those that stay.
TEST(Space, WithTheFeedItShrinksToAboutAFreshStoreOfRows) {
  expect_shrinking({{"keep", "0"}}, {{"keep", "0"}, {"leaf-files", "0"}});
}

// PACKFS_TRICKLE_DAYS=30 makes it a month. The block is small, so that the store grows to many.
TEST(Space, ACommitAMinuteKeepsObjectsFewAndRewritesLittle) {
  constexpr uint64_t kFileBytes = 2000;
  const uint64_t minutes = number_from_environment("PACKFS_TRICKLE_DAYS", 1) * kDay / kMinute;
  const uint64_t block_bytes = number_from_environment("PACKFS_TRICKLE_BLOCK_KIB", 1024) * kKiB;
  TestStore store({{"block-size", std::to_string(block_bytes)}});
  must(store.open());
  Housekeeper housekeeper(*store.volume);
  uint64_t most_objects = 0;
  for (uint64_t minute = 1; minute <= minutes; ++minute) {
    must(store.put(fmt::format("{}/{}", minute / 60, minute), noise(kFileBytes, minute)));
    store.now.seconds += kMinute;
    must(store.volume->committer().seal_if_due());
    must(housekeeper.run(no_progress));
    const Usage usage = must(measure_usage(*store.volume));
    ASSERT_EQ(usage.unsealed_bytes, 0U);
    ASSERT_LT(usage.backend_objects, 3 * usage.live_bytes / block_bytes / 2 + 200) << minute;
    ASSERT_LE(housekeeper.report().moved_bytes, 5 * minute * kFileBytes) << minute;
    most_objects = std::max(most_objects, usage.backend_objects);
  }
  record("most_objects", most_objects);
  record("objects", must(measure_usage(*store.volume)).backend_objects);
  record("file_bytes", minutes * kFileBytes);
  record("repacked_bytes", housekeeper.report().moved_bytes);
  record("stored_bytes", store.stored_bytes());
  record("disk_bytes_written", store.disk->bytes_written());
  EXPECT_TRUE(store.is_sound());
}

}  // namespace
}  // namespace packfs

#include "packer/engine/deferred_feed.h"

#include <algorithm>

#include "packer/history/feed.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/housekeeper.h"
#include "tests/support/tables.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// The seal size decides how much of the feed a commit works out by itself.
class RenamedDirectory : public TestStore {
 public:
  explicit RenamedDirectory(const std::string& seal_size, bool in_format_1 = false)
      : TestStore(small_settings({{"seal-size", seal_size}})) {
    if (in_format_1) create_in_format_1();
    must(open());
    for (const char* prefix : {"old/", "old/zz/", "old/a/deeper/"})
      must(put(noise_files(prefix, 20, 100)));
    must(volume->flush());
    must(volume->writer().apply(change::Rename{kRootIno, "old", kRootIno, "new"}));
    must(put({{"new/001", "rewritten"}, {"new/zz/added", "added"}}));
    must(remove("new/002"));
    must(volume->flush());
  }

  bool is_deferred() const { return !must(records_in(*state(), keys::kDeferredFeed)).empty(); }
  void overwrite_and_remove() {
    must(put(noise_files("new/zz/", 20, 50, 7)));
    must(remove("new/003"));
    must(volume->writer().apply(change::Rename{kRootIno, "new", kRootIno, "newer"}));
    must(volume->flush());
  }
};

// In order.
std::vector<std::string> events_of_rename(const TestStore& store) {
  std::vector<std::string> events;
  must(read_feed(*store.volume, {.after = 1, .until = 2}, [&](auto&, const Event& event) {
    events.push_back(fmt::format("{} {} {} {}", static_cast<int>(event.kind),
                                 static_cast<int>(event.type), event.path, event.from));
    return Status();
  }));
  return events;
}

TEST(DeferredFeed, HasTheEventsOfAnEagerOneBeforeAndAfterUpkeep) {
  RenamedDirectory eager("1G"), deferred("1M");
  ASSERT_FALSE(eager.is_deferred());
  ASSERT_TRUE(deferred.is_deferred());
  const auto before = events_of_rename(deferred);
  EXPECT_GT(before.size(), 60U);
  EXPECT_TRUE(std::ranges::is_permutation(before, events_of_rename(eager)));
  ASSERT_OK(Housekeeper(*deferred.volume).run(no_progress));
  EXPECT_FALSE(deferred.is_deferred());
  EXPECT_EQ(events_of_rename(deferred), before);
}

TEST(DeferredFeed, IsNeverInAStoreOfFormat1) {
  const RenamedDirectory eager("1G"), old("1M", /*in_format_1=*/true);
  EXPECT_FALSE(old.is_deferred());
  EXPECT_EQ(events_of_rename(old), events_of_rename(eager));
}

TEST(DeferredFeed, KeepsItsTreesThoughHistoryIsOffAndThenLetsThemGo) {
  RenamedDirectory store("1M");
  const auto events = events_of_rename(store);
  store.overwrite_and_remove();
  ASSERT_OK(drop_history(*store.volume, {}, no_progress));
  ASSERT_TRUE(store.is_deferred());
  EXPECT_EQ(events_of_rename(store), events);
  EXPECT_TRUE(store.is_sound());
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  EXPECT_TRUE(must(records_in(store.state()->rows(), keys::kHistory)).empty());
  EXPECT_EQ(events_of_rename(store), events);
  EXPECT_TRUE(store.is_sound());
}

TEST(DeferredFeed, ACrashWhileItIsCompletedLosesNoEvent) {
  const RenamedDirectory original("1M");
  const auto events = events_of_rename(original);
  for (uint64_t point = 0, crashed = 1; crashed != 0; ++point) {
    TestStore store = original;
    ASSERT_OK(store.open());
    store.disk->crash_after(point);
    std::ignore = complete_feed(store.volume->committed(), store.volume->committer(), no_progress);
    crashed = store.disk->crashed() ? 1 : 0;
    store.power_cut(point);
    ASSERT_OK(store.open());
    ASSERT_EQ(events_of_rename(store), events) << point;
  }
}

TEST(DeferredFeed, IsCompletedOnClosingAndCanBeCancelled) {
  RenamedDirectory store("1M");
  EXPECT_EQ(error_code(complete_feed(store.volume->committed(), store.volume->committer(),
                                     [](auto...) -> Status { return fail(ECANCELED); })),
            ECANCELED);
  EXPECT_TRUE(store.is_deferred());
  ASSERT_OK(store.volume->close());
  EXPECT_FALSE(store.is_deferred());
}

TEST(DeferredFeed, GoesWithTheFeedWhenThatIsTooOld) {
  RenamedDirectory store("1M");
  store.now.seconds += 8 * kDay;
  for (int round = 0; round < 2; ++round) ASSERT_OK(drop_history(*store.volume, {}, no_progress));
  EXPECT_FALSE(store.is_deferred());
  EXPECT_TRUE(must(records_in(store.state()->rows(), keys::kHistory)).empty());
}

}  // namespace
}  // namespace packfs

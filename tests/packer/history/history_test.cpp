#include <cstdlib>
#include <ctime>
#include <thread>

#include "base/calendar.h"
#include "base/time_zone.h"
#include "packer/history/expire.h"
#include "packer/history/feed.h"
#include "packer/history/partition_date.h"
#include "packer/history/restore.h"
#include "packer/history/snapshots.h"
#include "packer/history/when.h"
#include "packer/upkeep/housekeeper.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// In a zone with daylight saving time, given by its rule so that no zone files are needed.
class History : public testing::Test {
 protected:
  void SetUp() override {
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    must(store.open());
  }
  void TearDown() override {
    unsetenv("TZ");
    tzset();
  }

  std::string time(std::string_view text) const {
    const auto parsed = parse_time(text, store.now);
    if (!parsed) return parsed.error().message;
    return *parsed ? format_time(**parsed) : "no time";
  }
  Result<CommitNumber> when(std::string_view text) const {
    return resolve_when(*store.state(), text, store.now);
  }
  WritableVolume& volume() const { return *store.volume; }
  void land(const Files& files, uint64_t then_wait_seconds) {
    must(store.put(files));
    must(volume().committer().seal());
    store.now.seconds += static_cast<int64_t>(then_wait_seconds);
  }
  Status bring_back(const std::string& path, CommitNumber commit) const {
    return restore(volume(), {path, path, commit}, no_progress,
                   [](auto&, auto) { return Status(); });
  }

  TestStore store;
};

TEST_F(History, TimesAreReadAsPeopleWriteThem) {
  ASSERT_EQ(time("now"), "2027-01-15T09:00:00+01:00");
  for (const char* text :
       {"2026-12-25 18:30", "2026-12-25T18:30:00", "2026/12/25 6:30 PM", "25.12.2026 18:30",
        "25 Dec 2026 18:30", "December 25, 2026 at 6:30pm", "25/12/2026 18:30", "12/25/2026 18:30",
        "2026-12-25T17:30:00.5Z", "2026-12-25 17:30 UTC", "2026-12-25T12:30-05:00",
        "Fri, 25 Dec 2026 17:30:00 +0000", "@1798219800"}) {
    EXPECT_EQ(time(text), "2026-12-25T18:30:00+01:00") << text;
  }
  EXPECT_EQ(time("2026-07-01"), "2026-07-01T00:00:00+02:00");
  EXPECT_EQ(time("yesterday 6pm"), "2027-01-14T18:00:00+01:00");
  EXPECT_EQ(time("08:15"), "2027-01-15T08:15:00+01:00");
  EXPECT_EQ(time("1 hour 30 min ago"), "2027-01-15T07:30:00+01:00");
  for (const char* text : {"nightly", "12", "26-12-25", "2026-12-25-backup", ""})
    EXPECT_EQ(time(text), "no time") << text;
}

TEST_F(History, AnAmbiguousTimeIsRefusedWithTheReason) {
  for (const auto& [text, reason] : {std::pair{"01/02/2026", "day or the month"},
                                     {"2026-10-25 02:30", "twice"},
                                     {"2026-03-29 02:30", "skip"},
                                     {"2026-12-25 10:00 CST", "by letters"},
                                     {"2026-02-30", "not a day"}}) {
    EXPECT_NE(time(text).find(reason), std::string::npos) << time(text);
  }
}

TEST_F(History, ACallersZoneHoldsOnOneThreadOnly) {
  const TimeZone berlin = TimeZone::of_process();
  setenv("TZ", "JST-9", 1);
  tzset();
  {
    const LocalZoneScope scope(must(decode<TimeZone>(encode(berlin))));
    EXPECT_EQ(time("2026-03-29 00:59:59 UTC"), "2026-03-29T01:59:59+01:00");
    EXPECT_EQ(time("2026-03-29 01:00:00 UTC"), "2026-03-29T03:00:00+02:00");
    std::jthread([&] { EXPECT_EQ(time("now"), "2027-01-15T17:00:00+09:00"); }).join();
  }
  EXPECT_EQ(time("now"), "2027-01-15T17:00:00+09:00");
}

TEST_F(History, WhenNamesOneCommit) {
  land({{"a", "1"}}, kHour);
  land({{"b", "2"}}, kHour);
  must(create_snapshot(volume(), "good"));
  must(create_snapshot(volume(), "1"));
  EXPECT_EQ(must(when("90m ago")), 1U);
  EXPECT_EQ(must(when("good")), 2U);
  EXPECT_EQ(must(when("latest")), 4U);
  EXPECT_EQ(error_code(when("1")), EINVAL);
  EXPECT_EQ(must(when("commit:1")), 1U);
  EXPECT_EQ(must(when("snapshot:1")), 3U);
  EXPECT_EQ(error_code(when("20270115")), ERANGE);
  EXPECT_EQ(error_code(when("3h ago")), ERANGE);
}

TEST_F(History, ARangeSkipsNothingOfItsFirstSecond) {
  store.now = {store.now.seconds + 10, 500};
  land({{"a", "1"}}, 0);
  const std::string shown = format_time(store.now);
  EXPECT_EQ(must(when(shown)), 1U);
  EXPECT_EQ(must(resolve_when(*store.state(), shown, store.now, /*as_start=*/true)), 0U);
}

TEST_F(History, OnlyDatesMakeAPartitionOld) {
  const auto end = [](std::string_view path) {
    const auto seconds = partition_end(path);
    return seconds ? format_time({*seconds}).substr(0, 13) : "none";
  };
  EXPECT_EQ(end("t/dt=2026-12-25"), "2026-12-26T00");
  EXPECT_EQ(end("dt=2026-12-25/region=eu/hh=09"), "2026-12-25T10");
  EXPECT_EQ(end("year=2026/month=12"), "2027-01-01T00");
  EXPECT_EQ(end("event_date=20261225"), "2026-12-26T00");
  EXPECT_EQ(end("logs/2026-12-25"), "2026-12-26T00");
  for (const char* path :
       {"id=20261225", "2026", "month=12", "dt=2026-13-01", "dt=2026-12-25/x", ""}) {
    EXPECT_EQ(end(path), "none") << path;
  }
}

TEST_F(History, DataGoesAfterADayTheFeedAfterAWeekAndSnapshotsNever) {
  must(volume().configure("keep", "1d"));
  land({{"a", "1"}}, 1);
  const CommitNumber named = must(create_snapshot(volume(), "s")).commit;
  land({{"a", "2"}}, 1);
  const CommitNumber unnamed = store.state()->commit();
  land({{"a", "3"}}, 0);
  const auto feed = [&] { return read_feed(volume(), {}, [](auto&, auto&) { return Status(); }); };
  const auto pass = [&](uint64_t seconds) {
    store.now.seconds += static_cast<int64_t>(seconds);
    must(Housekeeper(volume()).run(no_progress));
  };
  pass(23 * kHour);
  EXPECT_OK(volume().reader().view_at(unnamed));
  pass(2 * kHour);
  EXPECT_EQ(error_code(volume().reader().view_at(unnamed)), ERANGE);
  EXPECT_OK(feed());
  pass(7 * kDay);
  EXPECT_EQ(error_code(feed()), ERANGE);
  EXPECT_EQ(must(volume().reader().read(must(volume().reader().view_at(named)),
                                        must(store.inode("a")).ino, 0, 9))
                .size(),
            1U);
  EXPECT_TRUE(store.is_sound());
}

TEST_F(History, ExpirySparesAFileThatIsRewrittenMeanwhile) {
  land({{"in/a", "old"}, {"in/b", "old"}}, kDay);
  const Progress rewrite = [&](auto, auto, auto) { return store.put("in/a", "fresh"); };
  must(expire(volume(), {"in", kHour}, rewrite, [](auto&, auto&) { return Status(); }));
  EXPECT_TRUE(store.holds({{"in/a", "fresh"}}));
}

TEST_F(History, RestoreWorksWithHistoryOffWhileTheDeleteIsUnsealed) {
  must(volume().configure("keep", "0"));
  land({{"a", "only copy"}}, 1);
  must(store.remove("a"));
  ASSERT_OK(bring_back("a", store.state()->commit()));
  EXPECT_TRUE(store.holds({{"a", "only copy"}}));
  EXPECT_TRUE(store.is_sound());
}

TEST_F(History, SettlingLosesNoChangeToRotationOrToAClockSetBack) {
  land({{"log", "1"}}, 10);
  const CommitNumber seen = store.state()->commit();
  land({{"log", "2"}}, 10);
  must(volume().writer().apply(change::Rename{kRootIno, "log", kRootIno, "log.1"}));
  land({}, 10);
  store.now.seconds += 100;
  must(store.put("log", "3"));
  store.now.seconds -= 100;
  land({}, kHour);
  std::set<std::string> fetched;
  must(read_feed(volume(), {.after = seen, .settled_seconds = 60}, [&](auto&, const Event& event) {
    if (event.kind != Event::Kind::kRenamed) fetched.insert(event.path);
    return Status();
  }));
  EXPECT_EQ(fetched, (std::set<std::string>{"log", "log.1"}));
}

TEST_F(History, ASlowFeedReaderKeepsNoContainer) {
  must(volume().configure("keep", "0"));
  land({{"a", "1"}}, 1);
  size_t containers = 1;
  must(read_feed(volume(), {}, [&](auto&, auto&) {
    must(store.remove("a"));
    land({}, 1);
    must(volume().tidy());
    containers = store.stored("containers").size();
    return Status();
  }));
  EXPECT_EQ(containers, 0U);
}

TEST_F(History, ACrashLeavesARestoreWholeOrUndone) {
  const Files files = noise_files("d/", 5, 3000);
  land(files, 1);
  const CommitNumber good = must(create_snapshot(volume(), "s")).commit;
  for (const auto& [path, bytes] : files) must(store.remove(path));
  must(volume().committer().seal());
  bool finished = false;
  for (uint64_t point = 0; !finished; ++point) {
    store.power_cut(0);
    must(store.open());
    store.disk->crash_after(point);
    const Status restored = bring_back("d", good);
    finished = !store.disk->crashed();
    store.power_cut(point);
    must(store.open());
    EXPECT_TRUE(store.holds(files) || (!restored && store.holds({}))) << point;
    EXPECT_TRUE(store.is_sound());
    if (store.holds(files) && !finished) {
      for (const auto& [path, bytes] : files) must(store.remove(path));
      must(volume().committer().seal());
    }
  }
  EXPECT_TRUE(store.holds(files));
}

}  // namespace
}  // namespace packfs

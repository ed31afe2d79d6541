#include "packer/engine/committer.h"

#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Committing : public testing::Test {
 protected:
  Committing() { must(store.open()); }

  Committer& committer() const { return store.volume->committer(); }
  CommitNumber last() const { return store.state()->commit(); }

  TestStore store{small_settings({{"seal-size", "1M"}, {"seal-age", "60s"}})};
};

TEST_F(Committing, ASealIsDueByAgeBySizeAndWhenTheClockIsSetBack) {
  const auto commits_after = [&](size_t bytes, int64_t seconds) {
    const CommitNumber before = last();
    must(store.put("f", std::string(bytes, 'x')));
    store.now.seconds += seconds;
    must(committer().seal_if_due());
    return last() - before;
  };
  EXPECT_EQ(commits_after(1, 59), 0U);
  EXPECT_EQ(commits_after(1, 1), 1U);
  EXPECT_EQ(commits_after(kMiB, 0), 1U);
  EXPECT_EQ(commits_after(1, -5), 1U);
}

TEST_F(Committing, OnlyAnExclusiveCommitSealsAndNothingMakesNoCommit) {
  const auto force = [](CommitBuilder& commit) {
    commit.force();
    return Status();
  };
  ASSERT_OK(store.put("f", "unsealed"));
  ASSERT_OK(committer().commit(CommitKind::kClean, [](auto&) { return Status(); }));
  EXPECT_EQ(error_code(committer().commit(CommitKind::kClean,
                                          [&](auto& commit) -> Status {
                                            TRY(force(commit));
                                            return fail(EDOM);
                                          })),
            EDOM);
  EXPECT_EQ(last(), 0U);
  ASSERT_OK(committer().commit(CommitKind::kClean, force));
  EXPECT_GT(store.volume->live().unsealed().bytes, 0U);
  ASSERT_OK(committer().commit_exclusively(CommitKind::kClean, force));
  EXPECT_EQ(store.volume->live().unsealed().bytes, 0U);
  EXPECT_EQ(last(), 3U);
  EXPECT_OK(store.put("g", "writers go on"));
  EXPECT_EQ(must(store.get("f")), "unsealed");
}

TEST_F(Committing, AFailedSealIsUnhealthyAndIsNotTriedAgainInItsSecond) {
  const auto always = [] { return true; };
  ASSERT_OK(store.put("f", "bytes"));
  store.disk->fail_sync("containers/");
  EXPECT_FALSE(committer().seal_if(always));
  EXPECT_FALSE(committer().seal_if(always));
  EXPECT_EQ(store.volume->health().problems().size(), 1U);
  ++store.now.seconds;
  EXPECT_OK(committer().seal_if(always));
  EXPECT_TRUE(store.volume->health().problems().empty());
}

TEST_F(Committing, HistoryIsKeptWhileItIsHeld) {
  const auto keeps_the_past = [&](std::string_view bytes) {
    must(store.put("f", bytes));
    must(committer().seal());
    return store.state()->check_retains(last() - 1).has_value();
  };
  auto hold = committer().hold_history();
  EXPECT_TRUE(keeps_the_past("1"));
  hold.reset();
  EXPECT_FALSE(keeps_the_past("2"));
}

TEST_F(Committing, TenSmallAppendsStoreLittleMoreThanThemselves) {
  std::string bytes = noise(2 * kMiB, 1);
  TestStore keeping{Overrides()};
  ASSERT_OK(keeping.open());
  ASSERT_OK(keeping.put("f", bytes));
  ASSERT_OK(keeping.volume->flush());
  const uint64_t before = keeping.stored_bytes("containers");
  for (int n = 0; n < 10; ++n, bytes += "12345") {
    ASSERT_OK(keeping.volume->writer().write(must(keeping.inode("f")).ino, bytes.size(), "12345"));
    ASSERT_OK(keeping.volume->flush());
  }
  EXPECT_LT(keeping.stored_bytes("containers") - before, 20 * kKiB);
  EXPECT_TRUE(keeping.holds({{"f", bytes}}));
}

}  // namespace
}  // namespace packfs

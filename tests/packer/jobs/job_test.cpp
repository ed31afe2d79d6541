#include <algorithm>

#include "packer/engine/commit/feed_writer.h"
#include "packer/engine/storage/object_listing.h"
#include "tests/support/colliding_names.h"
#include "tests/support/jobs.h"

namespace packfs {
namespace {

Files joined(const std::vector<Files>& shares) {
  Files all;
  for (const Files& share : shares) {
    for (const auto& [path, bytes] : share) all[path] = bytes;
  }
  return all;
}

// Objects in the store that no commit has.
uint64_t strays(const TestStore& store) {
  return must(list_objects(store.volume->committed().store())).size() -
         must(all_objects(*store.state())).size() + store.stored(kJobFolder).size();
}

std::vector<Files> three_shares() {
  return {joined({noise_files("d/a", 9, 9'000), {{"d/large", noise(150'000, 1)}, {"d/empty", ""}}}),
          joined({noise_files("d/b", 8, 100), noise_files("e/f/", 5, 100)}),
          {}};
}

TEST(Job, IsOneCommitOfTheLeavesThatItsTasksWrote) {
  TestStore store;
  ASSERT_OK(store.open());
  const Files files = joined(three_shares());
  EXPECT_EQ(must(run_job(store, three_shares())).created, files.size());
  ASSERT_EQ(store.state()->commit(), 1U);
  EXPECT_EQ(store.state()->head().commit.files, files.size());
  EXPECT_EQ(store.files_in_leaves(), files.size() - 1);
  for (const LeafRecord& leaf : store.leaves()) EXPECT_TRUE(is_from_a_job(leaf.object()));
  EXPECT_EQ(strays(store), 0U);
  EXPECT_EQ(store.stored("scratch"), std::vector<std::string>());

  std::vector<std::string> created, expected{"d", "e", "e/f"};
  ASSERT_OK(read_events(store.state(), 1, no_progress, [&](const Event& event) {
    EXPECT_EQ(event.kind, Event::Kind::kCreated) << event.path;
    created.push_back(event.path);
    return Status();
  }));
  for (const auto& [path, bytes] : files) expected.push_back(path);
  EXPECT_TRUE(std::ranges::is_permutation(created, expected));

  store.kill();
  ASSERT_OK(store.open());
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
  ASSERT_OK(store.put("later", "bytes"));
  ASSERT_OK(store.volume->committer().seal());
  EXPECT_FALSE(is_from_a_job(store.state()->head().next_container));
}

TEST(Job, TakesNamesThatExistOrShareAFingerprint) {
  TestStore store(small_settings({{"keep", "1d"}}));
  ASSERT_OK(store.open());
  const Files old = noise_files("d/", 6, 50, 1);
  ASSERT_OK(store.put(old));
  const auto [one, other] = names_with_one_fingerprint();
  const std::vector<Files> shares{
      noise_files("d/", 10, 60, 2),
      {{"e/" + one, "one"}, {"e/" + other, "other"}, {"e/x", "x"}, {"e/y", "y"}}};
  const ImportReport report = must(run_job(store, shares));
  EXPECT_EQ(std::pair(report.replaced, report.created), std::pair(6UL, 8UL));
  EXPECT_TRUE(store.holds(joined(shares)));
  EXPECT_TRUE(store.is_sound());
  const View before = must(store.volume->reader().view_at(1));
  EXPECT_EQ(must(before.tree().resolve("d")).size, old.size());
  EXPECT_EQ(error_code(before.tree().resolve("e")), ENOENT);
}

TEST(Job, WhileItRunsTheStoreGoesOnAndSparesItsObjects) {
  TestStore store;
  ASSERT_OK(store.open());
  const Files packed = noise_files("d/job", 8, 3'000), written = noise_files("d/mount", 8, 3'000);
  const JobId job = must(begin_job(*store.volume, {}, no_progress));
  ASSERT_OK(run_task_on(store, job, packed));  // an attempt that loses
  const Receipt receipt = must(run_task_on(store, job, packed));
  const auto upload = must(store.volume->committed().store().create(
      container_format::object_name(container_format::Name{1, random_first_container(job)})));

  store.volume.reset();
  ASSERT_OK(store.open());
  ASSERT_OK(store.put(written));
  ASSERT_OK(run_job(store, {{{"another job", "bytes"}}}));
  EXPECT_EQ(must(sweep_jobs(*store.volume)).size(), 1U);
  ASSERT_OK(upload->finish());

  EXPECT_EQ(error_code(commit_job(*store.volume, job, {{receipt, receipt}}, no_progress, {})),
            EINVAL);
  EXPECT_EQ(must(commit_and_sweep(store, job, {receipt})).created, packed.size());
  EXPECT_EQ(error_code(commit_and_sweep(store, job, {receipt})), ESRCH);
  EXPECT_TRUE(store.holds(joined({packed, written, {{"another job", "bytes"}}})));
  EXPECT_TRUE(store.is_sound());
  EXPECT_EQ(strays(store), 0U);
}

TEST(Job, IsSweptAwayOnceItHasBeenSilentForADay) {
  TestStore store;
  ASSERT_OK(store.open());
  const JobId job = must(begin_job(*store.volume, {}, no_progress));
  store.now.seconds += kSilentJobSeconds;
  const Receipt receipt = must(run_task_on(store, job, noise_files("d/", 8, 100)));
  store.now.seconds += kSilentJobSeconds;
  EXPECT_EQ(must(sweep_jobs(*store.volume)).size(), 1U);
  EXPECT_GT(strays(store), 3U);
  ++store.now.seconds;
  EXPECT_EQ(must(sweep_jobs(*store.volume)).size(), 0U);
  EXPECT_EQ(strays(store), 0U);
  EXPECT_EQ(error_code(run_task_on(store, job, {})), ESRCH);
  EXPECT_EQ(error_code(commit_and_sweep(store, job, {receipt})), ESRCH);
}

TEST(Job, ThatFailsAtItsLastFileChangesNothing) {
  const Files first = noise_files("d/", 8, 100);
  for (const std::string clash : {"d/007", "d", "d/007/below"}) {
    SCOPED_TRACE(clash);
    TestStore store;
    ASSERT_OK(store.open());
    const std::vector<Files> shares{first, {{clash, "bytes"}}};
    EXPECT_EQ(error_code(run_job(store, shares)), EINVAL);
    EXPECT_EQ(store.state()->commit(), 0U);
    EXPECT_EQ(strays(store), 0U);

    EXPECT_EQ(must(run_job(store, shares, {.keep_going = true})).failed, 1U);
    EXPECT_TRUE(store.holds(first));
    EXPECT_TRUE(store.is_sound());
    EXPECT_EQ(strays(store), 0U);
  }
}

TEST(Job, CommitsNothingIfAnObjectIsMissing) {
  for (const std::string& folder : container_format::kFolders) {
    TestStore store;
    ASSERT_OK(store.open());
    const JobId job = must(begin_job(*store.volume, {}, no_progress));
    const Receipt receipt = must(run_task_on(store, job, noise_files("d/", 16, 9'000)));
    ASSERT_OK(store.disk->remove(store.stored(folder).back()));
    EXPECT_EQ(error_code(commit_and_sweep(store, job, {receipt})), EIO);
    EXPECT_EQ(store.state()->commit(), 0U);
  }
}

TEST(Job, NothingIsSweptWhileTheStoreLacksAContainer) {
  TestStore store;
  ASSERT_OK(store.open());
  ASSERT_OK(import_files(*store.volume, {{"file", "bytes"}}));
  ASSERT_OK(store.disk->remove(store.stored(container_format::kFolder).front()));
  const JobId job = must(begin_job(*store.volume, {}, no_progress));
  ASSERT_OK(run_task_on(store, job, {{"other", "bytes"}}));
  ASSERT_OK(end_job(*store.volume, job));
  ASSERT_OK(sweep_jobs(*store.volume));
  EXPECT_EQ(store.stored(container_format::kFolder).size(), 1U);
}

TEST(Job, NeedsFormat2) {
  TestStore store;
  store.create_in_format_1();
  ASSERT_OK(store.open());
  EXPECT_EQ(error_code(run_job(store, {})), ENOTSUP);
}

TEST(Job, ACrashInItsCommitLeavesAllOfItOrNothing) {
  const std::vector<Files> shares{noise_files("d/", 6, 100), noise_files("d/b", 4, 100)};
  const Files old{{"d/002", "old"}};
  TestStore before;
  ASSERT_OK(before.open());
  ASSERT_OK(before.put(old));
  const JobId job = must(begin_job(*before.volume, {}, no_progress));
  const std::vector<Receipt> receipts{must(run_task_on(before, job, shares[0])),
                                      must(run_task_on(before, job, shares[1]))};
  std::set<bool> outcomes;
  for (uint64_t point = 0;; ++point) {
    SCOPED_TRACE(point);
    TestStore store = before;
    ASSERT_OK(store.open());
    store.disk->crash_after(point);
    const bool acknowledged = commit_and_sweep(store, job, receipts).has_value();
    if (!store.disk->crashed()) break;
    store.power_cut(point);
    ASSERT_OK(store.open());
    const bool committed = store.holds(joined(shares));
    ASSERT_TRUE(committed || (!acknowledged && store.holds(old)));
    outcomes.insert(committed);
    const auto again = commit_and_sweep(store, job, receipts);
    ASSERT_TRUE(again ? !committed : again.failed_with(ESRCH));
    ASSERT_TRUE(store.holds(committed || again ? joined(shares) : old));
    ASSERT_TRUE(store.is_sound());
    ASSERT_EQ(strays(store), 0U);
  }
  EXPECT_EQ(outcomes.size(), 2U);
}

}  // namespace
}  // namespace packfs

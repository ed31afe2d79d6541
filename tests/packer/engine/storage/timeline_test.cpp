#include "packer/engine/storage/timeline.h"

#include "base/text.h"
#include "packer/objects/local_store.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

using StoredRun = Run;  // a fixture inherits a member of that name

constexpr uint64_t kStoreId = 77;
constexpr const char* kCheckpoint = "/timeline/0000000000.checkpoint";

std::shared_ptr<RunCache> new_cache() { return std::make_shared<RunCache>(kMiB); }

Result<Records> stored_state(Disk& disk, uint64_t store_id = kStoreId) {
  LocalStore store(disk, "/");
  return records_in(TRY(Timeline::open(store, store_id, new_cache())));
}

Status merge(ObjectStore& store, Timeline& timeline, std::span<const Run::Pointer> runs) {
  const auto run = TRY(Run::write(store, merged_identity(runs), *merge_runs(runs), new_cache()));
  timeline = timeline.with(run);
  return timeline.remove_covered(store);
}

class Timelines : public testing::Test {
 protected:
  Timelines() { commit({{"a", "0"}, {"b", "0"}}); }

  Result<StoredRun::Pointer> write(CommitNumber number, uint64_t parent_hash,
                                   const Records& edits) {
    return StoredRun::write(store, {kStoreId, {number, number}, parent_hash, number + 1},
                            *table_of(edits).seek({}, {}), new_cache());
  }

  void commit(const Records& edits) {
    timeline = timeline.with(must(write(commits, commits, edits)));
    ++commits;
    for (const auto& [key, value] : edits) model[key] = value;
    std::erase_if(model, [](const auto& record) { return record.second.empty(); });
  }

  FakeDisk disk;
  LocalStore store{disk, "/"};
  Timeline timeline{{}};
  CommitNumber commits = 0;
  Records model;
};

TEST_F(Timelines, FindsAndSeeksAcrossBlocks) {
  Records edits;
  for (uint64_t i = 1000; i < 3000; i += 2) edits[fmt::format("k{}", i)] = noise(200, i);
  commit(edits);
  ASSERT_GT(timeline.runs().back()->summary().blocks.size(), 3U);
  for (uint64_t i = 1000; i < 2998; ++i) {
    const std::string key = fmt::format("k{}", i);
    const auto next = edits.lower_bound(key);
    ASSERT_EQ(must(timeline.get(key)), next->first == key ? next->second : "");
    const auto cursor = timeline.seek("k", key);
    ASSERT_TRUE(must(cursor->next()));
    ASSERT_EQ(cursor->key(), next->first);
  }
  EXPECT_EQ(must(records_in(timeline, "k2")).size(), 500U);
}

TEST_F(Timelines, MergingKeepsTheStateInFewRuns) {
  std::mt19937_64 random(1);
  while (commits < 300) {
    const std::string key = std::to_string(random() % 100);
    commit({{key, random() % 3 == 0 ? "" : std::to_string(commits)}});
    if (const auto runs = timeline.runs_to_merge(); !runs.empty()) {
      ASSERT_OK(merge(store, timeline, runs));
    }
    ASSERT_EQ(must(stored_state(disk)), model) << commits;
    ASSERT_LT(disk.files().size(), 16U);
  }
}

TEST_F(Timelines, MergingRewritesLittleOfALongLine) {
  while (commits < 2000) {
    commit({{std::to_string(commits), noise(1000, commits)}});
    if (const auto runs = timeline.runs_to_merge(); !runs.empty()) {
      ASSERT_OK(merge(store, timeline, runs));
    }
  }
  EXPECT_LT(disk.bytes_written(), 12 * commits * 1000);
}

TEST_F(Timelines, MassDeletionCallsForACheckpointThatForgetsIt) {
  for (const char* value : {"made", ""}) {
    Records edits;
    for (int i = 0; i < 5000; ++i) edits[std::to_string(i)] = value;
    EXPECT_FALSE(timeline.is_hollow());
    commit(edits);
  }
  ASSERT_TRUE(timeline.is_hollow());
  ASSERT_OK(merge(store, timeline, timeline.runs_to_merge()));
  EXPECT_EQ(timeline.runs().back()->summary().records, model.size());
}

TEST_F(Timelines, ACrashInACheckpointLosesNothing) {
  commit({{"a", ""}});
  commit({{"c", "2"}});
  Status merged = fail(EIO);
  for (uint64_t trial = 0; !merged; ++trial) {
    const auto copy = disk.clone();
    LocalStore crashing(*copy, "/");
    Timeline opened = must(Timeline::open(crashing, kStoreId, new_cache()));
    copy->crash_after(trial / 4);
    merged = merge(crashing, opened, opened.runs());
    copy->power_cut(trial);
    ASSERT_EQ(must(stored_state(*copy)), model) << trial;
  }
}

TEST_F(Timelines, DamageIsReadAroundInACheckpointAndReportedInACommit) {
  commit({{"a", "1"}});
  for (const std::string& path : disk.files()) {
    for (uint64_t bit = 0; bit < 8 * must(disk.read_file(path)).size(); ++bit) {
      const auto copy = disk.clone();
      bit % 8 == 0 ? copy->cut(path, bit / 8) : copy->flip_bit(path, bit);
      const auto found = stored_state(*copy);
      ASSERT_TRUE(found ? *found == model : found.failed_with(kDamaged) && path.ends_with("commit"))
          << path << " " << bit;
    }
  }
  disk.flip_bit(kCheckpoint, 0);
  EXPECT_EQ(error_code(timeline.runs().front()->verify()), kDamaged);
}

TEST_F(Timelines, AMissingCheckpointCopyIsWrittenAgain) {
  const std::string bytes = must(disk.read_file(kCheckpoint));
  must(disk.remove(kCheckpoint));
  ASSERT_OK(must(Timeline::open(store, kStoreId, new_cache())).remove_covered(store));
  EXPECT_EQ(must(disk.read_file(kCheckpoint)), bytes);
}

TEST_F(Timelines, RefusesABrokenLineOfCommits) {
  commit({{"a", "1"}});
  commit({{"a", "2"}});
  EXPECT_EQ(error_code(write(1, 1, {{"a", "twice"}})), EEXIST);
  EXPECT_EQ(error_code(stored_state(disk, kStoreId + 1)), EINVAL);
  must(store.remove("timeline/0000000001.commit"));
  EXPECT_EQ(error_code(stored_state(disk)), kDamaged);
  ASSERT_OK(write(1, 999, {{"a", "of another line"}}));
  EXPECT_EQ(error_code(stored_state(disk)), kDamaged);
  for (const std::string& path : disk.files()) must(disk.remove(path));
  EXPECT_EQ(error_code(stored_state(disk)), kDamaged);
}

}  // namespace
}  // namespace packfs

#include "packer/upkeep/repack_policy.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace packfs {
namespace {

using enum RepackJob::Reason;

class Policy : public testing::Test {
 protected:
  Container& add(size_t count, uint64_t bytes, const std::string& partition = "") {
    while (count-- > 0) {
      containers.push_back({.id = containers.size() + 1,
                            .stored_bytes = bytes,
                            .weight = bytes,
                            .live_weight = bytes,
                            .partition = partition});
    }
    return containers.back();
  }

  std::vector<RepackJob> plan() const { return plan_repack(containers, settings, situation); }

  // The number of inputs of each job.
  using Sizes = std::vector<size_t>;
  Sizes sizes() const {
    Sizes found;
    for (const RepackJob& job : plan()) found.push_back(job.inputs.size());
    return found;
  }

  std::vector<Container> containers;
  Settings settings;
  Situation situation;
};

TEST_F(Policy, MergesATierWhenItIsFullAndLeavesTheOthers) {
  add(3, 20 * kMiB);
  add(15, 100 * kKiB);
  EXPECT_EQ(sizes(), Sizes{});
  add(1, 100 * kKiB);
  EXPECT_EQ(sizes(), Sizes{16});
}

TEST_F(Policy, MergesWhatIsQuietButNoLargeContainerForCrumbs) {
  add(1, 50 * kMiB);
  add(2, kKiB);
  situation.commit = settings.merge_commits - 1;
  EXPECT_EQ(sizes(), Sizes{});
  ++situation.commit;
  EXPECT_EQ(sizes(), Sizes{2});
}

TEST_F(Policy, NeverMergesFullHealthyContainersOrWithoutGain) {
  add(100, 90 * kMiB);
  add(2, 70 * kMiB);
  situation.eager = true;
  EXPECT_EQ(sizes(), Sizes{});
}

TEST_F(Policy, RewritesForDeadSpaceOnceDeletesSettleButNotForHistory) {
  Container& container = add(1, 100 * kMiB);
  container.live_weight = 76 * kMiB;
  EXPECT_EQ(sizes(), Sizes{});
  container.live_weight = 75 * kMiB;
  ASSERT_EQ(sizes(), Sizes{1});
  EXPECT_EQ(plan()[0].reason, kDead);
  situation.deletes_settled = false;
  EXPECT_EQ(sizes(), Sizes{});
  situation.deletes_settled = true;
  container.history_weight = 25 * kMiB;
  EXPECT_EQ(sizes(), Sizes{});
}

TEST_F(Policy, ArchivesByAgeOnce) {
  settings.archive_age_seconds = kDay;
  situation.now_seconds = kDay;
  add(1, 100 * kMiB).newest_seconds = 1;
  add(1, 100 * kMiB).archived = true;
  add(1, 100 * kMiB);
  ASSERT_EQ(sizes(), Sizes{1});
  EXPECT_TRUE(plan()[0].archive);
  EXPECT_EQ(plan()[0].inputs[0].id, 3U);
}

TEST_F(Policy, KeepsPartitionsApartUnlessTheyAreTiny) {
  situation.eager = true;
  add(2, kKiB, "dt=1");
  add(2, kKiB, "dt=2");
  add(2, 3 * kMiB, "dt=3");
  add(3, 3 * kMiB, "dt=4");
  EXPECT_EQ(sizes(), (Sizes{4, 2, 3}));
}

TEST_F(Policy, AnyPlanFitsTheRoomUsesAContainerOnceAndFreesMostFirst) {
  std::mt19937_64 random(1);
  size_t jobs = 0;
  for (int round = 0; round < 200; ++round) {
    containers.clear();
    for (uint64_t left = random() % 400; left > 0; --left) {
      Container& container =
          add(1, 1 + (random() % (128 * kMiB) >> random() % 16), random() % 2 ? "a=1" : "");
      if (random() % 4 == 0) container.live_weight = 1 + random() % container.weight;
    }
    situation = {.commit = random() % 240, .room_bytes = random() % kGiB, .eager = round % 4 == 0};
    std::set<ContainerId> used;
    uint64_t gain = UINT64_MAX;
    for (const RepackJob& job : plan()) {
      ++jobs;
      for (const Container& input : job.inputs) EXPECT_TRUE(used.insert(input.id).second);
      EXPECT_TRUE(job.inputs.size() == 1 || job.needed_bytes() <= situation.room_bytes);
      EXPECT_LE(job.stored_bytes() - job.needed_bytes(), gain);
      gain = job.stored_bytes() - job.needed_bytes();
    }
  }
  EXPECT_GT(jobs, 200U);
}

}  // namespace
}  // namespace packfs

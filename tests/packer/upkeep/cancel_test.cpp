#include "packer/upkeep/checkpoint.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// Long work, cancelled at each of its calls of progress in turn.
class Cancelled : public testing::Test {
 protected:
  Cancelled() {
    must(store.open());
    must(store.put(files));
    must(store.volume->flush());
  }

  // The stages at which it was cancelled.
  std::set<std::string> cancel_everywhere(const std::function<Status(const Progress&)>& work) {
    std::set<std::string> stages;
    for (uint64_t point = 0;; ++point) {
      uint64_t calls = 0;
      const Status done = work([&](std::string_view stage, auto...) -> Status {
        if (calls++ < point) return {};
        stages.emplace(stage);
        return fail(ECANCELED);
      });
      EXPECT_EQ(error_code(done), calls > point ? ECANCELED : 0) << point;
      EXPECT_EQ(must(store.get(files.rbegin()->first)), files.rbegin()->second);
      if (calls <= point) return stages;
    }
  }

  // As rows, so that the work is long enough to report progress more than once.
  TestStore store{Overrides{{"leaf-files", "0"}}};
  const Files files = noise_files("", 400, 1);
};

TEST_F(Cancelled, AnIndexRebuildLeavesTheTimelineToServeAndIsDoneLater) {
  store.volume->committed().distrust_index();
  const auto stages =
      cancel_everywhere([&](auto& progress) { return store.volume->tidy(progress); });
  EXPECT_TRUE(stages.contains("rebuilding the index")) << testing::PrintToString(stages);
  EXPECT_TRUE(store.volume->committed().index_is_sound());
  EXPECT_TRUE(store.is_sound());
}

TEST_F(Cancelled, ACheckpointLeavesTheTimelineWholeAndNothingBehind) {
  const std::vector<std::string> before = store.stored("timeline");
  const auto checkpoint = [&](const Progress& progress) {
    return write_checkpoint(*store.volume, progress);
  };
  EXPECT_EQ(error_code(checkpoint([](auto...) -> Status { return fail(ECANCELED); })), ECANCELED);
  EXPECT_EQ(store.stored("timeline"), before);
  EXPECT_FALSE(cancel_everywhere(checkpoint).empty());
  store.power_cut(0);
  ASSERT_OK(store.open());
  EXPECT_EQ(store.state()->timeline().runs().size(), 1U);
  EXPECT_TRUE(store.holds(files));
}

}  // namespace
}  // namespace packfs

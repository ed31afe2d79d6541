// Random operations against the reference. PACKFS_MODEL_CASES and PACKFS_MODEL_SEED say how many
// and which.

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include "tests/model/feed_replay.h"
#include "tests/model/operations.h"

namespace packfs::model {
namespace {

constexpr int kMostSteps = 300;

Overrides random_settings(uint64_t seed) {
  Dice dice(seed);
  return small_settings({{"keep", dice.one_in(2) ? "0" : "1h"},
                         {"keep-commits", dice.one_in(4) ? "2" : "0"},
                         {"seal-size", dice.one_in(3) ? "16K" : "1M"},
                         {"archive-age", dice.one_in(3) ? "1h" : "0"},
                         {"partition-depth", dice.one_in(4) ? "1" : "0"},
                         {"leaf-files", dice.among(std::array{"0", "2", "4", "4", "8", "8"})},
                         {"merge-commits", dice.one_in(2) ? "3" : "0"},
                         {"parity", dice.one_in(2) ? "2" : "0"},
                         {"dedupe", dice.one_in(2) ? "on" : "off"}});
}

TEST(Model, TheVolumeFollowsTheReference) {
  int with_leaves = 0;
  int with_copies = 0;
  int with_leaves_after_upgrade = 0;
  const auto property = [&] {
    const auto seeds =
        rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()));
    Model model(random_settings(*seeds.as("settings")));
    const uint64_t kind = *seeds.as("format") % 3;
    const bool starts_old = kind == 0;
    if (starts_old) model.store.create_in_format_1();
    if (kind == 1) model.store.encrypt();
    const auto steps = *rc::gen::container<std::vector<Step>>(
        rc::gen::map(seeds, [](uint64_t seed) { return random_step(seed); }));
    model.recover();
    for (const Step& step : steps) {
      if (starts_old && &step == &steps[steps.size() * 2 / 3]) named_step("upgrade", 0).run(model);
      step.run(model);
      model.compare();
    }
    require_none(model.store.is_sound().message());
    model.note_commits();
    for (const CommitNumber number : model.retained()) model.compare_commit(number);
    const Head head = model.store.state()->head();
    for (CommitNumber number = head.commit.number; number > head.feed_after; --number) {
      replay_feed(model, number);
    }
    if (must(has_sharing(*model.store.state()))) ++with_copies;
    if (model.met_leaves()) ++(starts_old ? with_leaves_after_upgrade : with_leaves);
  };
  rc::detail::TestParams params;
  params.seed = number_from_environment("PACKFS_MODEL_SEED", 1);
  params.maxSuccess = static_cast<int>(number_from_environment("PACKFS_MODEL_CASES", 40));
  params.maxSize = kMostSteps;
  rc::detail::TestListenerAdapter quiet;
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata{}, params, quiet);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
  RecordProperty("with_leaves", with_leaves);
  RecordProperty("with_leaves_after_upgrade", with_leaves_after_upgrade);
  // A few cases may miss them by chance.
  EXPECT_GE(with_copies, params.maxSuccess / 10);
  EXPECT_GE(with_leaves, params.maxSuccess / 5);
  EXPECT_GE(with_leaves_after_upgrade, params.maxSuccess / 40);
}

}  // namespace
}  // namespace packfs::model

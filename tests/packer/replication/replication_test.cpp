// A writer's disk and its remote store, each failing at every operation in turn.

#include "packer/upkeep/clean.h"
#include "packer/upkeep/compact.h"
#include "tests/support/machine.h"

namespace packfs {
namespace {

// Each is one change away from the one before, but for an empty file on the way.
const std::vector<Files> kStages{{},
                                 {{"a", noise(9000, 1)}},
                                 {{"a", noise(9000, 1)}, {"b", noise(500, 2)}},
                                 {{"b", noise(500, 2)}}};

// `flushed` is the last stage that the remote store is known to have.
Status work_through_stages(Machine& writer, size_t& flushed) {
  TRY(writer.connect());
  TRY(writer.put("a", kStages[1].at("a")));
  TRY(writer.volume->flush());
  flushed = 1;
  TRY(writer.put("b", kStages[2].at("b")));
  TRY(compact(*writer.volume, {.full = true}, no_progress));
  TRY(writer.volume->flush());
  flushed = 2;
  TRY(writer.remove("a"));
  TRY(clean(*writer.volume, {}, no_progress));
  TRY(writer.volume->close());
  flushed = 3;
  return {};
}

bool shows_a_stage_from(const Machine& machine, size_t first) {
  return std::any_of(kStages.begin() + static_cast<ptrdiff_t>(first), kStages.end(),
                     [&](const Files& stage) { return static_cast<bool>(machine.holds(stage)); });
}

TEST(Remote, WhereverTheSiteFailsAnHeirFindsAllThatWasFlushed) {
  for (uint64_t point = 0;; point += crash_stride()) {
    SCOPED_TRACE(point);
    FakeDisk remote;
    Machine writer(remote), heir(remote);
    remote.crash_after(point);
    size_t flushed = 0;
    const Status worked = work_through_stages(writer, flushed);
    writer.kill();
    if (!remote.crashed()) {
      ASSERT_OK(worked);
      break;
    }
    remote.power_cut(point);
    // A take-over is cut short too, at a point that moves along.
    remote.crash_after(point % 61);
    std::ignore = Machine(remote).connect({.take_over = true});
    remote.power_cut(point + 1);
    ASSERT_OK(heir.connect({.take_over = true}));
    ASSERT_TRUE(shows_a_stage_from(heir, flushed));
    ASSERT_TRUE(heir.is_sound());
  }
}

TEST(Remote, WhereverTheWriterLosesPowerItGoesOnWithoutATakeOver) {
  for (uint64_t point = 0;; point += (1 + point % 3) * crash_stride()) {
    SCOPED_TRACE(point);
    FakeDisk remote;
    Machine writer(remote), next(remote);
    writer.disk->crash_after(point);
    size_t flushed = 0;
    const Status worked = work_through_stages(writer, flushed);
    if (!writer.disk->crashed()) {
      ASSERT_OK(worked);
      break;
    }
    writer.power_cut(point);
    ASSERT_OK(writer.connect());
    // What was written and never synced may have come back in part.
    for (const std::string path : {"a", "b"}) {
      if (writer.get(path) == "") {
        ASSERT_OK(writer.remove(path));
      }
    }
    ASSERT_OK(writer.volume->close());
    ASSERT_OK(next.connect());
    ASSERT_TRUE(shows_a_stage_from(next, flushed));
    ASSERT_TRUE(next.is_sound());
  }
}

}  // namespace
}  // namespace packfs

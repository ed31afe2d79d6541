#include "packer/engine/maintainer.h"

#include <future>

#include "tests/support/expect.h"

namespace packfs {
namespace {

TEST(Maintainer, WhoeverRunsSeesThatAnotherWaitsAndHandsOver) {
  Maintainer maintainer;
  MaintenanceLock first = must(maintainer.take(no_progress));
  EXPECT_FALSE(maintainer.is_wanted());
  auto second =
      std::async(std::launch::async, [&] { return error_code(maintainer.take(no_progress)); });
  while (!maintainer.is_wanted()) std::this_thread::yield();
  first.unlock();
  EXPECT_EQ(second.get(), 0);
  EXPECT_FALSE(maintainer.is_wanted());
}

TEST(Maintainer, AWaiterGivesUpWhenItsCallerOrTheVolumeDoes) {
  Maintainer maintainer;
  const MaintenanceLock first = must(maintainer.take(no_progress));
  const auto wait_with = [&](const Progress& progress) {
    return std::async(std::launch::async, [&] { return error_code(maintainer.take(progress)); })
        .get();
  };
  EXPECT_EQ(wait_with([](auto...) -> Status { return fail(EBUSY); }), EBUSY);
  EXPECT_OK(maintainer.still_wanted());
  maintainer.cancel();
  EXPECT_EQ(wait_with(no_progress), ECANCELED);
  EXPECT_FALSE(maintainer.is_wanted());
}

}  // namespace
}  // namespace packfs

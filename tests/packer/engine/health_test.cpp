#include "packer/engine/health.h"

#include "packer/integrity/check.h"
#include "packer/replication/open.h"
#include "packer/upkeep/clean.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Healthy : public testing::Test {
 protected:
  using Problems = std::vector<std::string>;

  Healthy() {
    must(store.open());
    must(store.put("f", noise(3000, 1)));
  }

  TestStore store;
};

TEST_F(Healthy, WorkIsAProblemUntilItSucceedsAndAProbeWhileItSaysSo) {
  Health health(store.volume->committed(), store.volume->reader());
  std::string probed = "too hot";
  health.watch([&] { return probed; });
  health.report("sealing", fail(EIO, "no disk"));
  EXPECT_EQ(health.problems(), (Problems{"too hot", "sealing fails: no disk"}));
  probed = "";
  health.report("sealing", {});
  EXPECT_EQ(health.problems(), Problems());
}

TEST_F(Healthy, ALossIsToldOnceForItsFileAndToTheFirstWhoAsks) {
  Health health(store.volume->committed(), store.volume->reader());
  health.report_lost_data({20});
  EXPECT_FALSE(health.tell_lost_data(21));
  EXPECT_OK(health.tell_lost_data(21));
  EXPECT_FALSE(health.tell_lost_data(20));
  EXPECT_OK(health.tell_lost_data(20));
  EXPECT_EQ(health.damage().size(), 1U);
}

TEST_F(Healthy, DamageOutlastsAPowerCutAndLapsesWithItsContainer) {
  ASSERT_OK(store.volume->flush());
  store.disk->flip_bit(store.stored("containers").front(), 8 * 1500);
  EXPECT_EQ(error_code(store.get("f")), kDamaged);
  store.power_cut(0);
  ASSERT_OK(store.open());
  EXPECT_EQ(store.volume->health().problems().size(), 1U);
  ASSERT_OK(store.remove("f"));
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  EXPECT_EQ(store.volume->health().problems(), Problems());
}

TEST_F(Healthy, AQuickCheckDoesNotWithdrawDamageInTheLog) {
  ASSERT_OK(store.volume->writer().sync());
  const auto reader = must(open_reader(TestStore::kPath, store.options()));
  store.disk->flip_bit(store.stored("log").front(), 8 * 1500);
  ASSERT_EQ(error_code(reader->reader().read(reader->reader().view(), must(store.inode("f")).ino, 0,
                                             kMiB)),
            kDamaged);
  ASSERT_OK(check(*reader, /*data=*/false, no_progress));
  EXPECT_EQ(reader->health().problems().size(), 1U);
}

}  // namespace
}  // namespace packfs

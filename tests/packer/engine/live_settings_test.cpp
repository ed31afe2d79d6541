#include "packer/engine/live_settings.h"

#include "tests/support/test_store.h"

namespace packfs {
namespace {

TEST(LiveSettings, TheBlockSizeInEffectFitsTheDisk) {
  FakeDisk disk;
  disk.set_capacity(64 * kMiB);
  SpaceGuard space({disk, "/"});
  const LiveSettings settings(must(with_overrides({}, {{"block-size", "32M"}})), space);
  ASSERT_OK(space.resize(settings.get(&Settings::block_bytes)));
  EXPECT_EQ(settings.configured().block_bytes, 32 * kMiB);
  EXPECT_EQ(settings.current().block_bytes, 4 * kMiB);
}

TEST(LiveSettings, AChangeTakesEffectOnlyIfItIsStoredAndStoresNoOverride) {
  FakeDisk disk;
  const StoreDirectory directory(disk, "/store");
  ASSERT_OK(directory.create_if_missing({}));
  const SpaceGuard space(directory);
  LiveSettings settings(must(with_overrides({}, {{"keep", "0"}})), space);
  ASSERT_OK(settings.change(directory, "level", "7"));
  EXPECT_EQ(must(directory.read_settings()).settings.level, 7U);
  EXPECT_EQ(must(directory.read_settings()).settings.keep_seconds, kDay);
  disk.crash_after(0);
  EXPECT_FALSE(settings.change(directory, "level", "9"));
  EXPECT_EQ(settings.get(&Settings::level), 7U);
}

}  // namespace
}  // namespace packfs

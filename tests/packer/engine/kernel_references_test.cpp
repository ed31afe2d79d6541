#include "packer/engine/kernel_references.h"

#include "tests/support/expect.h"

namespace packfs {
namespace {

TEST(KernelReferences, OnlyTheLastReleaseOfAnOrphanAsksForReclaiming) {
  KernelReferences references;
  for (const Ino ino : {40, 40, 40, 41}) references.hold(ino);
  EXPECT_FALSE(references.keeps(42));
  EXPECT_TRUE(references.keeps(40));
  EXPECT_FALSE(references.release(40, 2));
  EXPECT_TRUE(references.release(40, 1));
  EXPECT_FALSE(references.release(40, 1));
  EXPECT_EQ(references.all(), std::vector<Ino>{41});
  EXPECT_FALSE(references.release(41, UINT64_MAX));
  EXPECT_TRUE(references.all().empty());
}

TEST(KernelReferences, ReleasingAllForgetsTheOrphansToo) {
  KernelReferences references;
  references.hold(40);
  ASSERT_TRUE(references.keeps(40));
  references.release_all();
  EXPECT_FALSE(references.keeps(40));
  references.hold(40);
  EXPECT_FALSE(references.release(40, 1));
}

}  // namespace
}  // namespace packfs

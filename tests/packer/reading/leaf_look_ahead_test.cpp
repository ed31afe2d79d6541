#include "packer/reading/leaf_look_ahead.h"

#include "packer/reading/lister.h"
#include "tests/support/counting_store.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

class LookingAhead : public testing::Test {
 protected:
  LookingAhead() {
    must(store.open());
    for (const char* prefix : {"a/", "b/"}) must(store.put(noise_files(prefix, 64, 10)));
    must(store.volume->committer().seal());
    leaves = store.leaves();
  }

  TestStore store{{{"leaf-files", "4"}, {"parity", "0"}}};
  std::vector<LeafRecord> leaves;
};

TEST_F(LookingAhead, ReadsTheLeavesThatFollowARowOfThem) {
  ASSERT_EQ(leaves.size(), 32U);
  CountingStore objects(store.volume->committed().store());
  const LeafTable table = leaves_through(objects, store);
  {
    LeafLookAhead look_ahead(table);
    for (size_t index = 0; index < 16; ++index) look_ahead.note(leaves[index].id);
    for (int tries = 0; tries < 6000 && objects.reads == 0; ++tries) usleep(10'000);
  }
  EXPECT_GT(objects.reads, 0U);
  for (const LeafRecord& leaf : leaves) must(table.open(leaf.id));
  EXPECT_EQ(objects.reads, leaves.size()) << "none is read twice";
}

TEST_F(LookingAhead, DamageBeyondAWalkDoesNotDisturbIt) {
  ASSERT_EQ(store.stored("leaves").size(), 1U);
  const std::string object = store.stored("leaves").back();
  for (size_t index = 16; index < leaves.size(); ++index)
    store.disk->flip_bit(object, 8 * leaves[index].offset);
  store.kill();
  ASSERT_OK(store.open());
  const auto readable_in = [&](const std::string& directory) {
    size_t count = 0;
    must(Lister(store.volume->reader().view())
             .walk(must(store.inode(directory)).ino, "", [&](auto&, const Listed& file) {
               count += file.inode.ino != kUnreadableIno ? 1 : 0;
               return true;
             }));
    return count;
  };
  EXPECT_EQ(readable_in("a"), 64U);
  EXPECT_EQ(readable_in("b"), 0U);
}

}  // namespace
}  // namespace packfs

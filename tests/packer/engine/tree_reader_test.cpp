#include "packer/engine/tree_reader.h"

#include "packer/replication/open.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/compact.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Reading : public testing::Test {
 protected:
  Reading() {
    must(store.open());
    must(store.put("f", "first"));
    must(store.volume->flush());
    ino = must(store.inode("f")).ino;
  }

  Result<std::string> read_from(Volume& volume) const {
    return volume.reader().read(volume.reader().view(), ino, 0, kMiB);
  }

  TestStore store;
  Ino ino = 0;
};

TEST_F(Reading, StopsAtTheEndAndTakesOnlyFiles) {
  TreeReader& reader = store.volume->reader();
  EXPECT_EQ(must(reader.read(reader.view(), ino, 2, UINT64_MAX)), "rst");
  EXPECT_EQ(must(reader.read(reader.view(), ino, 9, 1)), "");
  EXPECT_EQ(error_code(reader.read(reader.view(), kRootIno, 0, 1)), EISDIR);
  EXPECT_EQ(error_code(reader.view_at(store.state()->commit() + 1)), ERANGE);
}

TEST_F(Reading, AViewKeepsItsLogAndContainersThroughACleaning) {
  TreeReader& reader = store.volume->reader();
  const CommitNumber commit = store.state()->commit();
  ASSERT_OK(store.volume->writer().write(ino, 5, " and logged"));
  const View view = reader.view();
  ASSERT_OK(store.remove("f"));
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  EXPECT_EQ(must(reader.read(view, ino, 0, kMiB)), "first and logged");
  EXPECT_EQ(error_code(reader.view_at(commit)), ERANGE);
}

TEST_F(Reading, WhatAWriterElsewhereHasRepackedIsNoDamage) {
  ASSERT_OK(store.put("g", "second"));
  ASSERT_OK(store.volume->flush());
  const auto reader = must(open_reader(TestStore::kPath, store.options()));
  const std::vector<std::string> before = store.stored("containers");
  ASSERT_OK(compact(*store.volume, {.full = true}, no_progress));
  ASSERT_FALSE(store.disk->exists(before.front()));
  EXPECT_EQ(must(read_from(*reader)), "first");
  EXPECT_EQ(store.volume->health().problems(), std::vector<std::string>());
  EXPECT_EQ(reader->health().problems(), std::vector<std::string>());
  ASSERT_OK(store.volume->tidy());
  EXPECT_TRUE(reader->health().notes().all().empty());
}

TEST_F(Reading, FailsAndDoesNotCircleIfTheStoreHasGoneBack) {
  const auto reader = must(open_reader(TestStore::kPath, store.options()));
  ASSERT_OK(store.disk->remove(store.stored("containers").back()));
  ASSERT_OK(store.disk->remove(
      join_path(TestStore::kPath, store.state()->timeline().runs().back()->name())));
  ASSERT_LT(must(reader->committed().read_newest())->commit(), reader->state()->commit());
  EXPECT_EQ(error_code(read_from(*reader)), kDamaged);
}

}  // namespace
}  // namespace packfs

#include "packer/engine/admission.h"

#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Admitting : public testing::Test {
 protected:
  Admitting() { must(store.open()); }

  Admission& admission() const { return store.volume->admission(); }

  TestStore store{small_settings({{"seal-size", "1M"}})};
  const Change adding = change::Create{kRootIno, "new", S_IFREG};
  const Change freeing = change::Remove{kRootIno, "old"};
};

TEST_F(Admitting, AWriterThatIsFarAheadSealsAndOnlyDeletesPassIfThatFails) {
  const Ino ino = must(store.volume->writer().apply(adding)).ino;
  const std::string piece(64 * kKiB, 'x');
  while (!store.volume->committer().is_full(2))
    ASSERT_OK(store.volume->writer().write(ino, must(store.inode("new")).size, piece));
  EXPECT_EQ(store.state()->commit(), 0U);
  store.disk->fail_sync("containers/");
  EXPECT_EQ(error_code(admission().admit(adding, 0)), EIO);
  EXPECT_OK(admission().admit(freeing, 0));
  ++store.now.seconds;
  EXPECT_OK(admission().admit(adding, 0));
  EXPECT_EQ(store.state()->commit(), 1U);
}

TEST_F(Admitting, OnAFullDiskItAsksForRoomOnceForEachCommit) {
  // The reserve is sized for the disk as the store opens.
  store.kill();
  store.disk->set_capacity(8 * kMiB);
  ASSERT_OK(store.open());
  int asked = 0;
  admission().set_room_maker([&] {
    if (++asked == 2) store.disk->set_capacity(kGiB);
    return Status();
  });
  for (int round = 0; round < 3; ++round)
    EXPECT_EQ(error_code(admission().admit(adding, 8 * kMiB)), ENOSPC);
  EXPECT_EQ(asked, 1);
  EXPECT_OK(admission().admit(freeing, 0));
  ASSERT_OK(store.put("f", "for a commit"));
  EXPECT_OK(admission().admit(adding, 8 * kMiB));
  EXPECT_EQ(asked, 2);
}

}  // namespace
}  // namespace packfs

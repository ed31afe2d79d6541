#include "packer/replication/replicator.h"

#include "packer/objects/local_store.h"
#include "packer/replication/open.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

class Replicating : public testing::Test {
 protected:
  Status connect(TestStore& machine, bool take_over = false) {
    const auto connector = [this](auto&, auto) -> Result<std::unique_ptr<ObjectStore>> {
      return std::make_unique<LocalStore>(remote, "/");
    };
    machine.volume =
        TRY(open_writer("s3://bucket/store", {.disk = machine.disk.get(), .create = true},
                        {TestStore::kPath, take_over, connector}));
    return {};
  }

  FakeDisk remote;
  TestStore writer, heir;
};

TEST_F(Replicating, AnOutageIsToldWithWhatIsPendingAndEndsByItself) {
  ASSERT_OK(connect(writer));
  ASSERT_OK(writer.volume->flush());
  remote.crash_after(0);
  ASSERT_OK(writer.put("f", "bytes"));
  const Status flushed = writer.volume->flush();
  ASSERT_FALSE(flushed);
  EXPECT_NE(flushed.error().message.find("pending, safe in /store only"), std::string::npos);
  EXPECT_EQ(must(writer.volume->upload_lag()).commits, 1U);
  EXPECT_EQ(writer.volume->health().problems().size(), 1U);
  remote.kill();
  ASSERT_OK(writer.volume->close());
  EXPECT_FALSE(writer.volume->replication().failure());
  ASSERT_OK(connect(heir));
  EXPECT_TRUE(heir.holds({{"f", "bytes"}}));
}

TEST_F(Replicating, AWriterThatWasTakenOverRefusesChangesOnceItKnows) {
  ASSERT_OK(connect(writer));
  ASSERT_OK(writer.volume->flush());
  ASSERT_OK(connect(heir, /*take_over=*/true));
  std::ignore = writer.put("late", "bytes");
  EXPECT_EQ(error_code(writer.volume->flush()), kFenced);
  EXPECT_EQ(error_code(writer.put("later", "bytes")), kFenced);
  EXPECT_TRUE(heir.holds({}));
}

}  // namespace
}  // namespace packfs

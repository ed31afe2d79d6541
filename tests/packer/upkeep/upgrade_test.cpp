#include "packer/history/feed.h"
#include "packer/history/snapshots.h"
#include "packer/objects/local_store.h"
#include "packer/replication/open.h"
#include "packer/transfer/copy.h"
#include "packer/upkeep/compact.h"
#include "tests/support/tree_picture.h"

namespace packfs {
namespace {

Status upgrade_and_convert(TestStore& store) {
  TRY(store.volume->upgrade());
  TRY(compact(*store.volume, {.full = true}, no_progress));
  return store.volume->close();
}

// A store of format 1, with a snapshot that holds a file of its own.
class Upgrading : public testing::Test {
 protected:
  Upgrading() {
    old.create_in_format_1();
    must(old.open());
    must(old.put(noise_files("d/", 6, 200)));
    snapshot = must(create_snapshot(*old.volume, "kept")).commit;
    then = picture_of(old);
    must(old.remove("d/001"));
    must(compact(*old.volume, {.full = true}, no_progress));
    now = picture_of(old);
  }

  void expect_whole(const TestStore& store) const {
    EXPECT_EQ(picture_of(store), now);
    EXPECT_EQ(picture_at(store, snapshot), then);
    EXPECT_TRUE(store.stored_format() == 2 || store.leaves().empty());
    EXPECT_TRUE(store.is_sound());
  }

  TestStore old;
  CommitNumber snapshot = 0;
  TreePicture then, now;
};

TEST_F(Upgrading, SurvivesACrashAtEveryOperation) {
  ASSERT_TRUE(old.leaves().empty());
  const std::string position = must(feed_position(*old.state(), snapshot));
  std::set<uint64_t> formats;
  for (uint64_t point = 0; !HasFailure(); ++point) {
    SCOPED_TRACE(point);
    TestStore store = old;
    must(store.open());
    store.disk->crash_after(point);
    const Status done = upgrade_and_convert(store);
    if (!store.disk->crashed()) {
      ASSERT_OK(done);
      break;
    }
    point % 3 == 0 ? store.kill() : store.power_cut(point);
    ASSERT_OK(store.open());
    formats.insert(store.stored_format());
    expect_whole(store);
    ASSERT_OK(upgrade_and_convert(store));
    EXPECT_EQ(store.files_in_leaves(), 5U);
    EXPECT_EQ(picture_at(store, snapshot), then);
    EXPECT_EQ(must(parse_feed_position(*store.state(), position)), snapshot);
  }
  EXPECT_EQ(formats, (std::set<uint64_t>{1, 2}));
}

// A killed upgrade may have renamed the settings into place and not synced that.
TEST_F(Upgrading, NoLeafOutlastsAnUpgradeThatAPowerCutTakesBack) {
  for (uint64_t point = 0;; ++point) {
    SCOPED_TRACE(point);
    TestStore store = old;
    must(store.open());
    store.disk->crash_after(point);
    if (store.volume->upgrade()) break;
    store.kill();
    must(store.open());
    must(compact(*store.volume, {.full = true}, no_progress));
    store.power_cut(0);
    must(store.open());
    expect_whole(store);
  }
}

TEST_F(Upgrading, AnOlderCopyGetsTheFormatBeforeAnyLeaf) {
  const auto back_up = [](const TestStore& store) {
    return copy_store(TestStore::kPath, "/backup", false, {.disk = store.disk.get()}, no_progress);
  };
  must(back_up(old));
  must(upgrade_and_convert(old));
  for (uint64_t point = 0; !HasFailure(); ++point) {
    SCOPED_TRACE(point);
    TestStore store = old;
    store.disk->crash_after(point);
    const bool done = back_up(store) && !store.disk->crashed();
    store.power_cut(point);
    const auto copy = must(open_reader("/backup", {.disk = store.disk.get()}));
    const bool has_leaves = !must(all_records<LeafRecord>(*copy->state(), keys::kLeaves)).empty();
    EXPECT_TRUE(!has_leaves || copy->settings().format == 2);
    EXPECT_EQ(picture_of(*copy, copy->reader().view()), now);
    if (!done) continue;
    EXPECT_TRUE(has_leaves);
    break;
  }
}

TEST(UpgradingARemoteStore, SendsTheFormatBeforeAnyLeaf) {
  const auto connect = [](TestStore& machine, FakeDisk& remote, bool take_over) {
    const auto connector = [&remote](auto&, auto) -> Result<std::unique_ptr<ObjectStore>> {
      return std::make_unique<LocalStore>(remote, "/");
    };
    machine.volume = must(open_writer("s3://bucket/store", machine.options(),
                                      {TestStore::kPath, take_over, connector}));
  };
  const Files files = noise_files("d/", 4, 200);
  FakeDisk first_remote;
  TestStore first;
  connect(first, first_remote, false);
  first.kill();
  must(StoreDirectory(*first.disk, TestStore::kPath).write_setting("format", "1"));
  connect(first, first_remote, false);
  must(first.volume->flush());
  // In an outage, so that the format and the leaves wait together.
  first_remote.crash_after(0);
  must(first.volume->upgrade());
  must(first.put(files));
  must(first.volume->committer().seal());
  first.kill();

  for (uint64_t point = 0; !testing::Test::HasFailure(); ++point) {
    SCOPED_TRACE(point);
    const auto remote = first_remote.clone();
    TestStore writer = first;
    TestStore heir;
    remote->crash_after(point);
    connect(writer, *remote, false);
    const bool sent = writer.volume->flush().has_value();
    writer.kill();
    remote->power_cut(point);
    connect(heir, *remote, true);
    EXPECT_TRUE(heir.holds({}) || (heir.stored_format() == 2 && heir.holds(files)));
    if (!sent) continue;
    EXPECT_EQ(heir.files_in_leaves(), files.size());
    break;
  }
}

}  // namespace
}  // namespace packfs

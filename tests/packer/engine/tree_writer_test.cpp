#include "packer/engine/tree_writer.h"

#include <thread>

#include "packer/objects/local_store.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// A live tree and its writer over an empty store, with nothing that commits.
class LoneWriter : public testing::Test {
 protected:
  LoneWriter() {
    must(directory.create_if_missing({}));
    committed = must(
        CommittedState::open(directory, objects, must(directory.read_settings()).store_id, kMiB));
    Replayed start = recovered();
    const Head& head = start.state->head();
    live.emplace(start);
    writer.emplace(
        *live,
        must(Log::resume(disk, directory.log_path(), head.store_id, *start.log, head.log_position,
                         start.extent)),
        start.backlog, space, Quota(settings),
        [this] {
          if (const auto meddle = std::exchange(on_validating, nullptr)) meddle();
          return now;
        },
        [this](auto&, auto) { return admitted; });
  }

  Replayed recovered() {
    return must(replay_log(directory, committed->state(), OpenMode::kUpdate, false));
  }
  Result<Inode> create(const std::string& name, bool hold = false) {
    return writer->apply(change::Create{kRootIno, name, S_IFREG | 0644}, hold);
  }
  bool shows(Ino ino) { return must(live->view().tree().find_inode(ino)).has_value(); }

  FakeDisk disk;
  StoreDirectory directory{disk, "/store"};
  LocalStore objects{disk, "/store"};
  SpaceGuard space{directory};
  LiveSettings settings{{}, space};
  Time now{100};
  Status admitted;
  std::function<void()> on_validating;  // called once
  std::unique_ptr<CommittedState> committed;
  std::optional<LiveTree> live;
  std::optional<TreeWriter> writer;
};

TEST_F(LoneWriter, AViewStaysAsItWasAndHoldsNoWriterUp) {
  const Ino ino = must(create("f")).ino;
  const View before = live->view();
  ASSERT_OK(writer->write(ino, 0, "bytes"));
  EXPECT_EQ(must(live->view().tree().inode(ino)).size, 5U);
  live->move_to(Replayed(committed->state()));
  EXPECT_FALSE(shows(ino));
  EXPECT_EQ(must(before.tree().inode(ino)).size, 0U);
}

TEST_F(LoneWriter, AnotherThreadWritesWhileAChangeIsValidated) {
  const auto meanwhile_create = [this](const std::string& name) {
    on_validating = [this, name] { std::jthread([&] { must(create(name)); }); };
  };
  meanwhile_create("same");
  EXPECT_TRUE(create("same").failed_with(EEXIST));
  meanwhile_create("other");
  const Ino ino = must(create("f")).ino;
  meanwhile_create("third");
  ASSERT_OK(writer->write(ino, 0, "bytes"));

  const Replayed replayed = recovered();
  const Tree tree(*replayed.tree);
  EXPECT_EQ(must(tree.inode(kRootIno)).size, 4U);
  EXPECT_EQ(must(tree.resolve("f")).ino, ino);
  EXPECT_EQ(must(replayed.log->read_data(must(tree.inode(ino)).head.content & ~kInLog, 5)),
            "bytes");
}

TEST_F(LoneWriter, TheTreeKnowsHowMuchIsUnsealedAndSinceWhen) {
  EXPECT_EQ(live->unsealed().bytes, 0U);
  const Ino ino = must(create("f")).ino;
  now.seconds = 200;
  ASSERT_OK(writer->write(ino, 0, std::string(1000, 'x')));
  EXPECT_GT(live->unsealed().bytes, 1000U);
  EXPECT_EQ(live->unsealed().bytes, LiveTree(recovered()).unsealed().bytes);
  EXPECT_EQ(live->unsealed().since.seconds, 100);
}

TEST_F(LoneWriter, WhatIsRefusedIsNeitherShownNorLogged) {
  ASSERT_OK(create("kept"));
  EXPECT_EQ(error_code(create("kept")), EEXIST);
  admitted = fail(EDQUOT);
  EXPECT_EQ(error_code(create("gate")), EDQUOT);
  admitted = {};
  writer->set_in_doubt(true);
  EXPECT_EQ(error_code(create("doubt")), EIO);
  writer->set_in_doubt(false);
  disk.set_capacity(0);
  EXPECT_EQ(error_code(create("disk")), ENOSPC);
  EXPECT_EQ(must(live->view().tree().totals()).files, 1U);
  EXPECT_EQ(recovered().backlog.transactions().size(), 1U);
}

TEST_F(LoneWriter, ARemovedFileLastsExactlyAsLongAsItIsHeld) {
  const Ino held = must(create("held", true)).ino, loose = must(create("loose")).ino;
  for (const char* name : {"held", "loose"})
    ASSERT_OK(writer->apply(change::Remove{kRootIno, name}));
  ASSERT_OK(writer->reclaim_orphans([] { return Status(); }));
  EXPECT_TRUE(shows(held));
  EXPECT_FALSE(shows(loose));
  writer->release(held, 1);
  writer->reclaim_released();
  EXPECT_FALSE(shows(held));
}

TEST_F(LoneWriter, ChangesThatGoTogetherAllHappenOrNone) {
  const change::Create made{kRootIno, "brief", S_IFREG};
  EXPECT_EQ(error_code(writer->apply_together({made, change::Remove{kRootIno, "none"}})), ENOENT);
  EXPECT_EQ(must(live->view().tree().totals()).files, 0U);

  const Ino nameless =
      must(writer->apply_together({made, change::Remove{kRootIno, made.name}}, /*hold=*/true)).ino;
  ASSERT_OK(writer->reclaim_orphans([] { return Status(); }));
  ASSERT_OK(writer->apply(change::Adopt{{nameless, kRootIno, "named"}}));
  writer->release(nameless, 1);
  writer->reclaim_released();
  EXPECT_EQ(must(live->view().tree().resolve("named")).ino, nameless);
  EXPECT_EQ(recovered().backlog.transactions().size(), 2U);
}

TEST_F(LoneWriter, ACutLacksLaterChangesAndARebaseKeepsThemAll) {
  const Ino early = must(create("early")).ino;
  const TreeWriter::Cut cut = must(writer->cut());
  for (int n = 0; n < 100; ++n) ASSERT_OK(create(std::to_string(n)));
  EXPECT_EQ(must(Tree(*cut.changes).totals()).files, 1U);
  ASSERT_OK(writer->rebase(must(committed->read_newest())));
  EXPECT_EQ(must(live->view().tree().resolve("early")).ino, early);
  EXPECT_EQ(must(live->view().tree().totals()).files, 101U);
}

}  // namespace
}  // namespace packfs

#include "packer/integrity/erasure/erase.h"

#include "packer/history/feed.h"
#include "packer/history/remove.h"
#include "packer/history/restore.h"
#include "packer/history/snapshots.h"
#include "packer/integrity/repair.h"
#include "packer/transfer/copy.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/compact.h"
#include "tests/model/operations.h"
#include "tests/support/stored_bytes.h"

namespace packfs {
namespace {

using Paths = std::vector<std::string>;

const std::string kMarker = "Zq7xW3vK9m";

Paths events_in(const TestStore& store) {
  Paths events;
  must(read_feed(
      *store.volume, {.after = store.state()->head().feed_after}, [&](auto&, const Event& event) {
        events.push_back(
            fmt::format("{} {} {}", static_cast<int>(event.kind), event.from, event.path));
        return Status();
      }));
  return events;
}

class Erasing : public testing::Test {
 protected:
  void start(const std::string& keep) {
    store.overrides = small_settings({{"keep", keep}, {"parity", "2"}});
    must(store.open());
  }
  void seal() const { must(store.volume->committer().seal()); }
  void rename(const std::string& from, const std::string& to) const {
    const auto parent = [&](auto& path) {
      return must(store.inode(std::string(directory_of(path)))).ino;
    };
    must(store.volume->writer().apply(change::Rename{parent(from), std::string(base_name(from)),
                                                     parent(to), std::string(base_name(to))}));
  }
  Result<ErasureReceipt> erase(const PathSet& paths) const {
    return erase_paths(*store.volume, paths, /*ignore_missing=*/false, no_progress);
  }

  // The file ends up as "new/secret", after several names and versions.
  void live_a_long_life() {
    must(store.put(noise_files("other/", 6, 900)));
    seal();
    must(store.put(noise_files("old/", 6, 900)));
    must(store.put("old/1" + kMarker, "first " + kMarker));
    seal();
    must(create_snapshot(*store.volume, "early"));
    rename("old", "new");
    seal();
    must(store.put("new/1" + kMarker, noise(9000, 1) + kMarker));
    must(store.volume->writer().apply(
        change::SetXattr{must(store.inode("new/1" + kMarker)).ino, "user.note", kMarker}));
    seal();
    rename("new/1" + kMarker, "new/secret");
    seal();
    must(store.put("new/2" + kMarker, "third " + kMarker));
    seal();
    rename("new/2" + kMarker, "new/secret");
    kept = noise_files("other/", 6, 900);
    for (const auto& [path, bytes] : noise_files("old/", 6, 900))
      kept["new" + path.substr(3)] = bytes;
  }

  void expect_gone() const {
    EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
    EXPECT_EQ(files_holding(*store.disk, "secret"), Paths());
    EXPECT_TRUE(store.holds(kept));
    EXPECT_TRUE(store.is_sound());
    const View early =
        must(store.volume->reader().view_at(must(find_snapshot(*store.state(), "early")).commit));
    EXPECT_EQ(must(early.tree().resolve("old")).size, 6U);
    EXPECT_EQ(must(early.tree().totals()).files, 12U);
  }

  TestStore store;
  Files kept;
};

TEST_F(Erasing, TakesEveryVersionAndEarlierNameAndNothingElse) {
  for (const char* keep : {"1h", "0"}) {
    SCOPED_TRACE(keep);
    store.kill();
    store.disk = std::make_unique<FakeDisk>();
    start(keep);
    live_a_long_life();
    const std::string untouched = store.stored("containers").front();
    Paths events = (seal(), events_in(store));
    std::erase_if(events, [](auto& event) { return event.find(kMarker) != event.npos; });
    ASSERT_FALSE(files_holding(*store.disk, kMarker).empty());

    const ErasureReceipt receipt = must(erase({"new/secret"}));
    expect_gone();
    EXPECT_EQ(receipt.earlier_names,
              (PathSet{"new/1" + kMarker, "new/2" + kMarker, "old/1" + kMarker}));
    EXPECT_EQ(receipt.snapshots, Paths{"early"});
    EXPECT_EQ(events_in(store), events);
    EXPECT_TRUE(store.disk->exists(untouched));
  }
}

TEST_F(Erasing, IsFinishedAfterACrashAnywhere) {
  start("1h");
  live_a_long_life();
  must(store.volume->close());
  store.kill();
  const TestStore before = store;
  const uint64_t stride = number_from_environment("PACKFS_CRASH_EVERYWHERE", 0) != 0 ? 1 : 5;
  uint64_t resumed = 0;
  for (uint64_t point = 0; !HasFailure(); point += stride) {
    SCOPED_TRACE(point);
    store.kill();
    store.disk = before.disk->clone();
    must(store.open());
    store.disk->crash_after(point);
    if (erase({"new/secret"}) && !store.disk->crashed()) break;
    point % 2 == 0 ? store.kill() : store.power_cut(point / 2);
    must(store.open());
    if (store.inode("new/secret")) {
      must(erase({"new/secret"}));
    } else {
      resumed += must(erasure_is_unfinished(*store.volume)) ? 1 : 0;
      must(finish_erasure(*store.volume, no_progress));
    }
    store.power_cut(0);
    must(store.open());
    expect_gone();
  }
  EXPECT_GT(resumed, 5U);
}

TEST_F(Erasing, FindsDeadBytesThatNothingRemembers) {
  start("0");
  must(store.put(kept = noise_files("a/", 8, 900)));
  must(store.put("a/" + kMarker, kMarker));
  seal();
  rename("a/" + kMarker, "a/secret");
  seal();
  must(store.put("a/secret", "harmless"));
  seal();
  store.now.seconds += 8 * kDay;
  must(clean(*store.volume, {}, no_progress));
  EXPECT_EQ(must(erase({"a/secret"})).doubtful_containers, 1U);
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
  EXPECT_TRUE(store.holds(kept));
}

TEST_F(Erasing, TakesATreeThatWasDeletedAndTheOldNameOfItsDirectory) {
  start("0");
  must(store.put(kept = noise_files("kept/", 4, 900)));
  must(store.put(noise_files(kMarker + "/below/", 8, 900)));
  seal();
  rename(kMarker, "tree");
  must(remove_paths(*store.volume, {"tree"}, /*ignore_missing=*/false, no_progress));
  must(erase({"tree"}));
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
  EXPECT_TRUE(store.holds(kept));
}

TEST_F(Erasing, ChangesNothingForAnotherNameOrAnUnknownPath) {
  start("1h");
  must(store.put(kept = {{"a", kMarker}, {"moved", "bytes"}}));
  must(
      store.volume->writer().apply(change::HardLink{must(store.inode("a")).ino, kRootIno, "link"}));
  seal();
  rename("moved", "elsewhere");
  seal();
  const CommitNumber commit = store.state()->commit();
  EXPECT_TRUE(erase({"a"}).error().message.ends_with("\n  link"));
  EXPECT_TRUE(erase({"moved"}).error().message.ends_with("\n  elsewhere"));
  EXPECT_TRUE(erase({"a", "link", "typo"}).error().message.ends_with("\n  typo"));
  EXPECT_EQ(store.state()->commit(), commit);
  EXPECT_EQ(must(erase({"a", "link"})).files, 1U);
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
}

TEST_F(Erasing, SparesWhatADirectoryGotUnderALaterName) {
  start("1h");
  must(store.put("staging/a", "1"));
  seal();
  rename("staging", "archive");
  must(store.put("archive/b", "2"));
  must(create_snapshot(*store.volume, "kept"));
  must(remove_paths(*store.volume, {"archive"}, /*ignore_missing=*/false, no_progress));
  EXPECT_TRUE(erase({"staging"}).error().message.ends_with("\n  archive"));
}

TEST_F(Erasing, NamesAFileThatOnlyTheFeedLinksToThePath) {
  start("0");
  must(store.put("secret", "1"));
  seal();
  rename("secret", "backup");
  must(store.put("secret", "2"));
  EXPECT_EQ(must(erase({"secret"})).same_bytes, Paths{"backup"});
}

TEST_F(Erasing, GoesOnPastAContainerThatCannotBeEmptied) {
  start("1h");
  must(store.volume->configure("parity", "0"));
  must(store.put(noise_files("a/", 8, 2500)));
  must(store.put("a/" + kMarker, kMarker));
  seal();
  const std::string container = store.stored("containers").front();
  store.disk->flip_bit(container, 800);
  EXPECT_EQ(must(erase({"a/" + kMarker})).damaged.size(), 1U);
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths{container});
  EXPECT_EQ(must(erase({"a/000"})).damaged, Paths());
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
}

TEST_F(Erasing, NamesARestoredCopyAndLeavesIt) {
  start("1h");
  must(store.put(kMarker, "the same bytes"));
  seal();
  must(restore(*store.volume, {kMarker, "copy", store.state()->commit()}, no_progress,
               [](auto&, auto) { return Status(); }));
  EXPECT_EQ(must(erase({kMarker})).same_bytes, Paths{"copy"});
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
  EXPECT_TRUE(store.holds({{"copy", "the same bytes"}}));
}

TEST_F(Erasing, ReachesWhatRepairHasSetAsideAndACopy) {
  start("1h");
  must(store.volume->configure("parity", "0"));
  must(store.put(noise_files("a/", 8, 2500)));
  must(store.put("a/" + kMarker, kMarker));
  seal();
  must(copy_store(TestStore::kPath, "/copy", false, store.options(), no_progress));
  must(must(WritableVolume::open("/copy", store.options()))->close());
  store.disk->flip_bit(store.stored("containers").front(), 800);
  RepairReport report;
  must(repair(*store.volume, no_progress, report));
  ASSERT_EQ(report.losses.back().path, "a/000");

  EXPECT_EQ(must(erase({"a/" + kMarker, "a/000"})).set_aside.size(), 1U);
  EXPECT_TRUE(holds_text(must(store.disk->read_file(store.stored("salvage").at(0))), "a/007"));
  must(copy_store(TestStore::kPath, "/copy", false, store.options(), no_progress));
  EXPECT_EQ(files_holding(*store.disk, kMarker), Paths());
}

// Of each path at each commit that is kept: its inode, and what it holds.
using Pasts = std::map<std::pair<CommitNumber, std::string>, std::pair<Ino, uint64_t>>;

Pasts pasts_of(const TestStore& store, const std::set<CommitNumber>& commits) {
  Pasts pasts;
  for (const CommitNumber commit : commits) {
    const View view = must(store.volume->reader().view_at(commit));
    uint64_t files = 0;
    must(view.tree().walk(
        kRootIno, "", [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
          const std::string bytes =
              inode.is_file() ? TRY(store.volume->reader().read(view, inode.ino, 0, kMaxFileBytes))
                              : "";
          pasts[{commit, path}] = {inode.ino, checksum(bytes, inode.mode)};
          EXPECT_TRUE(TRY(view.tree().find_entry(link.parent, base_name(path)))) << path;
          if (inode.is_directory()) {
            EXPECT_EQ(TRY(view.tree().list(inode.ino, 0, SIZE_MAX)).size(), inode.size) << path;
          } else if (link == inode.link) {
            ++files;
          }
          return true;
        }));
    EXPECT_EQ(must(view.tree().totals()).files, files) << "at commit " << commit;
  }
  return pasts;
}

std::set<Ino> inodes_ever_within(const Pasts& pasts, const std::string& top) {
  std::set<Ino> inodes;
  for (size_t before = SIZE_MAX; std::exchange(before, inodes.size()) != inodes.size();) {
    for (const auto& [place, file] : pasts) {
      const auto parent = pasts.find({place.first, std::string(directory_of(place.second))});
      if (place.second == top || (parent != pasts.end() && inodes.contains(parent->second.first)))
        inodes.insert(file.first);
    }
  }
  return inodes;
}

TEST(ErasingAtRandom, LeavesAllOtherHistoryAsItWas) {
  uint64_t erased = 0;
  const uint64_t cases = number_from_environment("PACKFS_MODEL_CASES", 12);
  for (uint64_t seed = 0; seed < cases && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    model::Dice dice(seed);
    model::Model model(small_settings({{"keep", dice.one_in(3) ? "0" : "1h"}}));
    if (dice.one_in(5)) model.store.create_in_format_1();
    model.recover();
    for (int step = 0; step < 120; ++step) model::random_step(dice.below(UINT64_MAX)).run(model);
    TestStore& store = model.store;
    // Rows that no kept state has any more would lead to further files.
    const Settings settings = store.volume->settings();
    must(clean(*store.volume, {settings.keep_seconds, settings.keep_commits}, no_progress));
    model.note_commits();
    std::set<CommitNumber> commits = model.retained();
    for (int round = 0; round < 4; ++round) {
      const CommitNumber now = *commits.insert(store.state()->commit()).first;
      Pasts expected = pasts_of(store, commits);
      if (expected.empty()) break;
      const std::string top = dice.among(expected).first.second;
      const std::set<Ino> doomed = inodes_ever_within(expected, top);
      const bool blocked = std::ranges::any_of(expected, [&](auto& each) {
        return each.first.first == now && doomed.contains(each.second.first) &&
               !is_within(each.first.second, top);
      });
      const bool a_directory_has_moved = std::ranges::any_of(expected, [&](auto& each) {
        return doomed.contains(each.second.first) && !is_within(each.first.second, top) &&
               must(must(store.volume->reader().view_at(each.first.first))
                        .tree()
                        .inode(each.second.first))
                   .is_directory();
      });
      // The feed also knows of moves between states that are not kept.
      bool was_moved_out = false;
      must(read_feed(*store.volume, {.after = store.state()->head().feed_after},
                     [&](auto&, const Event& event) {
                       was_moved_out |= is_within(event.from, top) && !is_within(event.path, top);
                       return Status();
                     }));
      const auto receipt = erase_paths(*store.volume, {top}, false, no_progress);
      if (receipt.failed_with(EMLINK) && (blocked || a_directory_has_moved || was_moved_out))
        continue;
      ASSERT_FALSE(blocked);
      ASSERT_OK(receipt);
      ++erased;
      std::erase_if(commits,
                    [&](CommitNumber each) { return !store.state()->check_retains(each); });
      std::erase_if(expected, [&](auto& each) {
        return doomed.contains(each.second.first) || !commits.contains(each.first.first);
      });
      ASSERT_EQ(pasts_of(store, commits), expected) << top;
      ASSERT_TRUE(store.is_sound());
      must(read_feed(*store.volume, {.after = store.state()->head().feed_after},
                     [&](auto&, const Event& event) {
                       EXPECT_FALSE(is_within(event.path, top) || is_within(event.from, top))
                           << event.path;
                       return Status();
                     }));
    }
  }
  EXPECT_GE(erased, cases);
}

}  // namespace
}  // namespace packfs

#include "packer/integrity/healing.h"

#include "packer/integrity/repair.h"
#include "packer/integrity/scrub.h"
#include "packer/replication/open.h"
#include "packer/transfer/copy.h"
#include "packer/upkeep/compact.h"
#include "tests/support/files_source.h"
#include "tests/support/test_store.h"
#include "tests/support/tree_picture.h"

namespace packfs {
namespace {

class Healing : public testing::Test {
 protected:
  explicit Healing(const std::string& parity = "2")
      : store(small_settings({{"parity", parity}, {"keep", "1h"}})) {
    files["a/large"] = noise(40'000, 1);
    must(store.open());
    must(store.put(files));
    must(store.volume->close());
    store.kill();
    for (const char* folder : {"containers", "leaves", "timeline"}) {
      for (const std::string& path : store.stored(folder)) objects[path] = bytes_of(path);
    }
  }

  std::string bytes_of(const std::string& path) const { return must(store.disk->read_file(path)); }

  Files files = noise_files("a/", 12, 2500);
  TestStore store;
  Files objects;
};

TEST_F(Healing, AReaderGetsTheRightBytesOfAnyObjectAndTheWriterReplacesIt) {
  ASSERT_GE(objects.size(), 5U);
  for (const auto& [path, bytes] : objects) {
    for (const uint64_t at : {uint64_t{0}, bytes.size() / 2, bytes.size() - 1}) {
      for (const bool cut : {false, true}) {
        SCOPED_TRACE(fmt::format("{} {} at {}", cut ? "cut" : "flip", path, at));
        TestStore harmed = store;
        cut ? harmed.disk->cut(path,
                               std::max(at, bytes.size() - std::min<size_t>(bytes.size(), 4096)))
            : harmed.disk->flip_bit(path, 8 * at);
        const auto reader = must(open_reader(TestStore::kPath, harmed.options()));
        const CheckReport report = must(check(*reader, /*data=*/true, no_progress));
        EXPECT_TRUE(report.damage.empty());
        ASSERT_EQ(report.healed.size(), 1U);
        EXPECT_NE(must(harmed.disk->read_file(path)), bytes);

        ASSERT_OK(harmed.open());
        ASSERT_OK(finish_healing(*harmed.volume, no_progress));
        EXPECT_EQ(must(harmed.disk->read_file(path)), bytes);
        EXPECT_EQ(harmed.volume->safeguards().healed(), report.healed);
        EXPECT_TRUE(harmed.volume->health().problems().empty());
      }
    }
  }
}

TEST_F(Healing, ACrashWhileAnObjectIsReplacedLosesNothing) {
  const std::string path = store.stored("containers").front();
  store.disk->flip_bit(path, 800);
  for (uint64_t point = 0;; ++point) {
    TestStore crashing = store;
    ASSERT_OK(crashing.open());
    ASSERT_TRUE(crashing.holds(files));
    crashing.disk->crash_after(point);
    std::ignore = finish_healing(*crashing.volume, no_progress);
    if (!crashing.disk->crashed()) break;
    crashing.power_cut(point);
    ASSERT_OK(crashing.open());
    ASSERT_TRUE(crashing.is_sound());
    ASSERT_EQ(must(crashing.disk->read_file(path)), objects[path]);
  }
}

TEST_F(Healing, TheScrubMendsObjectsAndParityAlike) {
  const std::string object = store.stored("containers").front();
  const std::string parity = store.stored("parity/leaves").front();
  const std::string right_parity = bytes_of(parity);
  store.disk->flip_bit(object, 800);
  store.disk->flip_bit(parity, 800);
  ASSERT_OK(store.open());
  ASSERT_OK(scrub_if_due(*store.volume, no_progress));
  store.now.seconds += 31 * kDay;
  ASSERT_OK(scrub_if_due(*store.volume, no_progress));
  EXPECT_EQ(bytes_of(parity), right_parity);
  EXPECT_EQ(bytes_of(object), objects[object]);
  EXPECT_EQ(store.volume->safeguards().healed().size(), 1U);
}

TEST_F(Healing, ParityComesWithTheSettingAndGoesWithItsObject) {
  ASSERT_OK(store.open());
  const auto count_with = [&](const char* percent) {
    must(store.volume->configure("parity", percent));
    must(complete_parity(*store.volume, no_progress));
    return store.stored("parity").size();
  };
  EXPECT_EQ(count_with("0"), 0U);
  EXPECT_EQ(count_with("10"), objects.size());
  ASSERT_OK(compact(*store.volume, {.full = true}, no_progress));
  for (const std::string folder : {"containers", "leaves", "timeline"})
    EXPECT_EQ(store.stored("parity/" + folder).size(), store.stored(folder).size()) << folder;
}

TEST_F(Healing, ACopyGetsTheRightBytesAndParityOfItsOwn) {
  for (const auto& [path, bytes] : objects) store.disk->flip_bit(path, 4 * bytes.size());
  ASSERT_OK(copy_store(TestStore::kPath, "/copy", false, store.options(), no_progress));
  for (const auto& [path, bytes] : objects) {
    const std::string name = path.substr(TestStore::kPath.size());
    EXPECT_EQ(bytes_of("/copy" + name), bytes);
    EXPECT_TRUE(store.disk->exists("/copy/parity" + name));
  }
}

TEST_F(Healing, TheSettingsSurviveDamageButNotAMistake) {
  const std::string path = TestStore::kPath + "/packfs.conf";
  const std::string right = bytes_of(path);
  const auto open_with = [&](const std::string& text) -> Result<std::string> {
    TestStore harmed = store;
    must(harmed.disk->replace_file(path, text));
    TRY(harmed.open());
    return harmed.disk->read_file(path);
  };
  for (size_t at = right.find("format"); at + 1 < right.size(); ++at) {
    std::string flipped = right;
    flipped[at] ^= 0x40;
    EXPECT_EQ(must(open_with(flipped)), right) << flipped;
    EXPECT_EQ(must(open_with(right.substr(0, at))), right) << at;
  }
  EXPECT_EQ(must(open_with(std::string(4096, '\0'))), right);
  EXPECT_EQ(must(open_with(right + "keep = 3d\n")), right + "keep = 3d\n");
  EXPECT_EQ(error_code(open_with(right + "kep = 3d\n")), EINVAL);
  ASSERT_OK(store.disk->remove(path));
  ASSERT_OK(store.open());
  EXPECT_EQ(bytes_of(path), right);
  EXPECT_TRUE(store.volume->safeguards().healed().contains("packfs.conf"));
}

class Donors : public Healing {
 protected:
  Donors() : Healing("0") {
    must(store.open());
    must(store.put("a/003", "a newer version"));
    must(store.volume->close());
    old = picture_at(store, 1);
    present = picture_of(store);
    store.kill();
    must(copy_store(TestStore::kPath, "/copy", false, store.options(), no_progress));
  }

  RepairReport repair_from(const Donor& donor) {
    RepairReport report;
    store.kill();
    store.volume =
        must(open_repairing(TestStore::kPath, store.options(), no_progress, report, donor));
    must(repair(*store.volume, no_progress, report, donor));
    return report;
  }

  // Closing the store kills the process, and with it the copy's open files.
  RepairReport repair_from_copy() {
    const auto disk = store.disk->clone();
    return repair_from({.store = must(open_reader("/copy", {.disk = disk.get()})).get()});
  }

  void expect_all_back(const RepairReport& report) {
    EXPECT_TRUE(report.losses.empty()) << report.losses.front().cause;
    EXPECT_EQ(picture_of(store), present);
    EXPECT_EQ(picture_at(store, 1), old);
  }

  TreePicture old, present;
};

TEST_F(Donors, ACopyBringsBackEveryObject) {
  for (const char* folder : {"containers", "leaves", "timeline", "index"})
    store.delete_folder(folder);
  RepairReport report = repair_from_copy();
  ASSERT_EQ(report.losses.size(), 1U);
  EXPECT_TRUE(std::exchange(report.losses, {})[0].cause.starts_with("the store is back at commit"));
  expect_all_back(report);
}

TEST_F(Donors, ACopyThatLacksNewerFilesDoesNotReplaceTheTimeline) {
  must(store.open());
  must(store.put("newer", "than the copy"));
  must(store.volume->close());
  for (const char* folder : {"timeline", "index"}) store.delete_folder(folder);
  repair_from_copy();
  EXPECT_EQ(must(store.get("newer")), "than the copy");
}

TEST_F(Donors, ACopyHelpsThoughItIsDamagedElsewhere) {
  const std::string name = store.stored("containers").front().substr(TestStore::kPath.size());
  store.disk->flip_bit(TestStore::kPath + name, 8 * 10'000);
  store.disk->flip_bit("/copy" + name, 8 * 20'000);
  expect_all_back(repair_from_copy());
}

TEST_F(Donors, ACopyHelpsThoughItWasRepacked) {
  const auto copy = must(open_writer("/copy", store.options()));
  must(compact(*copy, {.full = true, .archive = true}, no_progress));
  must(copy->close());
  store.delete_folder("containers");
  expect_all_back(repair_from_copy());
}

TEST_F(Donors, TheOriginalsGiveOnlyBytesThatMatch) {
  ASSERT_OK(store.disk->remove(store.stored("containers").front()));
  Files originals;
  for (const auto& [path, bytes] : files) originals["elsewhere/" + path] = bytes;
  originals["elsewhere/a/005"][9] ^= 1;
  FilesSource changed(originals);
  const RepairReport first = repair_from({.files = &changed});
  EXPECT_EQ(error_code(store.get("a/005")), kDamaged);
  EXPECT_EQ(std::ranges::count_if(first.losses, [](auto& loss) { return !loss.path.empty(); }), 1);
  FilesSource right(files);
  expect_all_back(repair_from({.files = &right}));
}

}  // namespace
}  // namespace packfs

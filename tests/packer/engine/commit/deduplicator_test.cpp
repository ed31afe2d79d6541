#include "packer/history/remove.h"
#include "packer/integrity/erasure/erase.h"
#include "packer/integrity/repair.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/compact.h"
#include "packer/upkeep/usage.h"
#include "tests/support/files_source.h"
#include "tests/support/stored_bytes.h"

namespace packfs {
namespace {

class Deduplication : public testing::Test {
 protected:
  static constexpr size_t kFiles = 12;
  static constexpr size_t kBytes = 3000;

  Deduplication() { must(store.open()); }

  // Each has the same files.
  static Files copy_in(const std::string& directory) {
    Files copy;
    for (auto& [name, bytes] : noise_files("/", kFiles, kBytes)) copy[directory + name] = bytes;
    return copy;
  }
  void write_copy(const std::string& directory) {
    must(store.put(copy_in(directory)));
    files.merge(copy_in(directory));
    must(store.volume->committer().seal());
  }
  void remove_copy(const std::string& directory) {
    must(remove_paths(*store.volume, {directory}, false, no_progress));
    std::erase_if(files, [&](auto& file) { return is_within(file.first, directory); });
  }
  void tidy(bool full = false) const {
    must(compact(*store.volume, {.full = full}, no_progress));
    must(clean(*store.volume, {}, no_progress));
  }
  uint64_t times_stored() const { return store.stored_bytes("containers") / (kFiles * kBytes); }
  void expect_whole(uint64_t times) const {
    EXPECT_TRUE(store.holds(files));
    EXPECT_TRUE(store.is_sound());
    EXPECT_EQ(times_stored(), times);
  }

  TestStore store{small_settings({{"dedupe", "on"}})};
  Files files;
};

TEST_F(Deduplication, SpansSealsImportsRestartsAndALostIndex) {
  write_copy("a");
  write_copy("b");
  store.kill();
  store.delete_folder("index");
  ASSERT_OK(store.open());
  ASSERT_OK(import_files(*store.volume, copy_in("c")));
  files.merge(copy_in("c"));
  write_copy("d");
  expect_whole(1);
  EXPECT_EQ(store.files_in_leaves(), 4 * kFiles);
}

TEST_F(Deduplication, ChangesNothingWhileOffAndThenTakesInOldFiles) {
  ASSERT_OK(store.volume->configure("dedupe", "off"));
  write_copy("a");
  write_copy("b");
  expect_whole(2);
  EXPECT_FALSE(must(has_sharing(*store.state())));
  EXPECT_TRUE(store.stored("index/contents").empty());

  ASSERT_OK(store.volume->configure("dedupe", "on"));
  write_copy("c");
  expect_whole(2);
  tidy(/*full=*/true);
  expect_whole(1);
  ASSERT_OK(store.volume->configure("dedupe", "off"));
  tidy(/*full=*/true);
  expect_whole(1);
}

TEST_F(Deduplication, BytesStayUntilTheirLastCopyGoes) {
  for (const char* directory : {"a", "b", "c"}) write_copy(directory);
  ASSERT_OK(store.volume->writer().write(must(store.inode("b/001")).ino, 5, "changed"));
  files["b/001"].replace(5, 7, "changed");
  for (const char* directory : {"a", "c"}) {
    remove_copy(directory);
    tidy();
    expect_whole(1);
  }
  remove_copy("b");
  tidy();
  EXPECT_EQ(store.stored_bytes("containers"), 0U);
}

TEST_F(Deduplication, ErasingNamesTheOtherCopiesAndLeavesThem) {
  const std::string bytes = "Jx4Rq8Lm2V" + noise(kBytes, 9);
  const std::vector<std::string> names{"a/first-Hw7Tz", "b/second-Hw7Tz", "c/third-Hw7Tz"};
  for (const std::string& name : names) {
    ASSERT_OK(store.put(name, files[name] = bytes));
    write_copy(name.substr(0, 1));
  }
  for (const size_t index : {1, 0, 2}) {
    const auto receipt = must(erase_paths(*store.volume, {names[index]}, false, no_progress));
    files.erase(names[index]);
    std::vector<std::string> others = names;
    std::erase_if(others, [&](auto& name) { return !files.contains(name); });
    EXPECT_EQ(receipt.same_bytes, others);
    EXPECT_TRUE(files_holding(*store.disk, base_name(names[index])).empty());
    expect_whole(1);
  }
  EXPECT_TRUE(files_holding(*store.disk, "Jx4Rq8Lm2V").empty());
}

TEST_F(Deduplication, ErasingIsNotUndoneByCopiesThatAreMadeMeanwhile) {
  ASSERT_OK(store.put("secret", "Jx4Rq8Lm2V"));
  write_copy("a");
  const Progress meddle = [&, copies = 0](auto...) mutable {
    if (must(load_erasure(*store.state())).stage == Erasure::Stage::kSearching && ++copies < 40)
      write_copy(fmt::format("b{}", copies));
    return Status();
  };
  EXPECT_TRUE(must(erase_paths(*store.volume, {"secret"}, false, meddle)).damaged.empty());
  EXPECT_TRUE(files_holding(*store.disk, "Jx4Rq8Lm2V").empty());
  EXPECT_TRUE(store.holds(files));
}

TEST_F(Deduplication, ErasingFindsALinkUnderANameThatIsForgotten) {
  write_copy("a");
  write_copy("Hw7Tz");
  ASSERT_OK(store.volume->writer().apply(change::Rename{kRootIno, "Hw7Tz", kRootIno, "b"}));
  ASSERT_OK(store.volume->configure("keep-feed", "0"));
  ASSERT_OK(clean(*store.volume, {}, no_progress));
  ASSERT_OK(erase_paths(*store.volume, {"b"}, false, no_progress));
  EXPECT_TRUE(files_holding(*store.disk, "Hw7Tz").empty());
}

TEST_F(Deduplication, ErasingNamesACopyThatIsCutDifferently) {
  const std::string bytes = noise(12'000, 3);
  ASSERT_OK(store.put("a", bytes.substr(0, 11'000)));
  ASSERT_OK(store.volume->committer().seal());
  ASSERT_OK(store.volume->writer().write(must(store.inode("a")).ino, 11'000, bytes.substr(11'000)));
  ASSERT_OK(store.put("b", bytes));
  tidy();
  EXPECT_EQ(must(erase_paths(*store.volume, {"a"}, false, no_progress)).same_bytes,
            std::vector<std::string>{"b"});
}

TEST_F(Deduplication, DeletedCopiesPromiseNoSpaceAndFullContainersOfLinksRest) {
  for (const char* directory : {"a", "b", "c"}) write_copy(directory);
  remove_copy("b");
  EXPECT_EQ(must(recorded_usage(*store.volume)).dead_bytes, 0U);

  Container links{.stored_bytes = 40 * kKiB};
  links.add_shared({.link_weight = 800 * Content().weight()});
  EXPECT_FALSE(is_small(links, 64 * kKiB));
}

TEST_F(Deduplication, RepairBringsCopiesBackWithoutTheirLeaves) {
  write_copy("a");
  write_copy("b");
  store.delete_folder("leaves");
  store.kill();
  ASSERT_OK(store.open());
  RepairReport report;
  ASSERT_OK(repair(*store.volume, no_progress, report));
  expect_whole(1);
}

TEST_F(Deduplication, SalvageFindsCopiesWhoseOriginalIsDeletedAndRepacked) {
  for (const char* directory : {"a", "b", "c"}) write_copy(directory);
  remove_copy("a");
  tidy(/*full=*/true);
  store.kill();
  for (const char* folder : {"timeline", "index", "leaves"}) store.delete_folder(folder);
  RepairReport report;
  store.volume = must(open_repairing(TestStore::kPath, store.options(), no_progress, report));
  EXPECT_TRUE(store.holds(files));
}

TEST_F(Deduplication, NoCopyLeansOnDamagedBytes) {
  write_copy("a");
  store.disk->flip_bit(store.stored("containers").front(), 8 * 2000);
  store.kill();
  ASSERT_OK(store.open());
  write_copy("b");
  for (const auto& [path, bytes] : copy_in("b")) EXPECT_TRUE(store.get(path) == bytes) << path;
}

TEST_F(Deduplication, AnImportKeepsBytesWhoseLastOwnerGoesMeanwhile) {
  write_copy("a");
  FilesSource source(copy_in("b"));
  ImportReport report;
  const Progress meddle = [&, calls = 0U](auto...) mutable {
    if (++calls == kFiles / 2) {
      remove_copy("a");
      tidy();
    }
    return Status();
  };
  ASSERT_OK(import_tree(*store.volume, source, {}, meddle, {}, report));
  ASSERT_TRUE(files.empty());
  files = copy_in("b");
  tidy();
  expect_whole(1);
}

}  // namespace
}  // namespace packfs

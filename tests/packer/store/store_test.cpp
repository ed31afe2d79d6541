#include "base/text.h"
#include "packer/store/local_store.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

Status put(Store& store, const std::string& name, std::string_view bytes) {
  const auto upload = TRY(store.create(name));
  TRY(upload->append(bytes));
  return upload->finish();
}

TEST(LocalStore, NeverReplacesAnObject) {
  FakeDisk disk;
  LocalStore store(disk, "/");
  ASSERT_OK(put(store, "folder/a", "first"));
  EXPECT_EQ(error_code(put(store, "folder/a", "second")), EEXIST);
  EXPECT_EQ(must(disk.read_file("/folder/a")), "first");
  EXPECT_EQ(disk.files().size(), 1U);
}

TEST(LocalStore, HidesUnfinishedUploadsAndClearsThemAway) {
  FakeDisk disk;
  LocalStore store(disk, "/");
  const auto upload = must(store.create("folder/a"));
  EXPECT_TRUE(must(store.list("folder")).empty());
  EXPECT_EQ(error_code(store.open("folder/a")), ENOENT);
  ASSERT_OK(store.remove_unfinished("folder"));
  EXPECT_TRUE(disk.files().empty());
}

TEST(LocalStore, RemovalIsDurableButSparesReaders) {
  FakeDisk disk;
  LocalStore store(disk, "/");
  const std::string bytes = noise(5 * kMiB, 1);
  EXPECT_OK(store.remove("folder/never"));
  ASSERT_OK(put(store, "folder/a", bytes));
  const auto object = must(store.open("folder/a"));
  ASSERT_OK(store.remove("folder/a"));
  ASSERT_OK(copy_object(*object, store, "folder/b"));
  disk.power_cut(0);
  EXPECT_EQ(disk.files(), std::vector<std::string>{"/folder/b"});
  EXPECT_TRUE(must(disk.read_file("/folder/b")) == bytes);
}

TEST(LocalStore, ACrashLeavesAnObjectWholeOrMissing) {
  const std::string bytes = noise(10000, 1);
  for (uint64_t trial = 0; trial < 90; ++trial) {
    FakeDisk disk;
    LocalStore store(disk, "/");
    disk.crash_after(trial % 9);
    const Status stored = put(store, "folder/a", bytes);
    disk.power_cut(trial);
    const auto found = disk.read_file("/folder/a");
    EXPECT_TRUE(found ? *found == bytes : !stored) << trial;
  }
}

// The second writer finds the folder there, though nothing has made its name durable.
TEST(LocalStore, AnObjectIsDurableInAFolderThatAKilledWriterMade) {
  for (uint64_t operations = 0; operations < 4; ++operations) {
    FakeDisk disk;
    disk.crash_after(operations);
    ASSERT_FALSE(put(*std::make_unique<LocalStore>(disk, "/"), "folder/a", "lost"));
    disk.kill();
    LocalStore store(disk, "/");
    ASSERT_OK(store.remove_unfinished("folder"));
    ASSERT_OK(put(store, "folder/a", "kept"));
    disk.power_cut(0);
    EXPECT_EQ(disk.read_file("/folder/a").value_or(""), "kept") << operations;
  }
}

}  // namespace
}  // namespace packfs

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "packer/objects/local_store.h"
#include "packer/objects/remote/connect.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

using Listing = std::vector<std::pair<std::string, uint64_t>>;

// What every store promises. It runs on a local store, or under the URL in PACKFS_TEST_STORE.
class StoreContract : public testing::Test {
 protected:
  std::unique_ptr<ObjectStore> connect() {
    const char* url = std::getenv("PACKFS_TEST_STORE");
    if (url == nullptr) return std::make_unique<LocalStore>(disk_, "/");
    const char* test = testing::UnitTest::GetInstance()->current_test_info()->name();
    return must(connect_to_store(fmt::format("{}/{}", url, test), {}));
  }

  Listing list(const std::string& folder) {
    Listing listing;
    for (const auto& entry : must(store_->list(folder)))
      listing.emplace_back(entry.name, entry.size);
    return listing;
  }

  std::string get(const std::string& name) {
    const auto object = must(store_->open(name));
    return must(object->read(0, must(object->size())));
  }

  FakeDisk disk_;
  std::unique_ptr<ObjectStore> store_ = connect();
  // More than two parts of an upload.
  static constexpr size_t kLargeBytes = 33 * kMiB;
};

TEST_F(StoreContract, ReadsAnyRange) {
  for (const size_t size : {0, 1, 300000}) {
    const std::string name = fmt::format("folder/A-z_{}.tar.zst", size), bytes = noise(size, size);
    ASSERT_OK(put_object(*store_, name, bytes));
    const auto object = must(store_->open(name));
    EXPECT_EQ(must(object->size()), size);
    for (const size_t offset : {size_t{0}, size / 2, size, size + 1}) {
      for (const size_t count : {size_t{0}, size_t{1}, size, size + 9}) {
        EXPECT_TRUE(must(object->read(offset, count)) ==
                    bytes.substr(std::min(offset, size), count))
            << size << " " << offset << " " << count;
      }
    }
  }
}

TEST_F(StoreContract, NeverReplacesAnObject) {
  ASSERT_OK(put_object(*store_, "folder/a", "first"));
  for (const char* bytes : {"other", "first", ""})
    EXPECT_EQ(error_code(put_object(*store_, "folder/a", bytes)), EEXIST);
  EXPECT_EQ(get("folder/a"), "first");
  EXPECT_OK(check_put_if_absent(*store_));
  EXPECT_EQ(list("probes"), Listing());
}

TEST_F(StoreContract, ALargeObjectIsWholeAndNeverReplaces) {
  const std::string bytes = noise(kLargeBytes, 1);
  const auto upload = must(store_->create("folder/a"));
  for (size_t at = 0; at < bytes.size(); at += 3000001)
    ASSERT_OK(upload->append(std::string_view(bytes).substr(at, 3000001)));
  ASSERT_OK(upload->finish());
  EXPECT_EQ(error_code(put_object(*store_, "folder/a", std::string_view(bytes).substr(16 * kMiB))),
            EEXIST);
  EXPECT_TRUE(get("folder/a") == bytes);
}

TEST_F(StoreContract, ListsInOrderWithSizes) {
  EXPECT_EQ(list(""), Listing());
  EXPECT_EQ(list("folder"), Listing());
  for (const std::string name : {"folder/b", "folder/a.1", "folder/B", "folder2/c", "folder.txt"})
    ASSERT_OK(put_object(*store_, name, name));
  EXPECT_EQ(list("folder"), (Listing{{"B", 8}, {"a.1", 10}, {"b", 8}}));
  std::string top;
  for (const auto& [name, size] : list("")) top += name + " ";
  EXPECT_EQ(top, "folder folder.txt folder2 ");
}

TEST_F(StoreContract, RemovesWhatIsThereAndWhatIsNot) {
  EXPECT_OK(store_->remove("folder/a"));
  EXPECT_EQ(error_code(store_->open("folder/a")), ENOENT);
  ASSERT_OK(put_object(*store_, "folder/a", "bytes"));
  const auto object = must(store_->open("folder/a"));
  ASSERT_OK(store_->remove("folder/a"));
  EXPECT_EQ(error_code(store_->open("folder/a")), ENOENT);
  EXPECT_EQ(list("folder"), Listing());
  const auto late = object->read(0, 5);
  EXPECT_TRUE(late ? *late == "bytes" : late.failed_with(ENOENT));
}

TEST_F(StoreContract, AnUnfinishedUploadIsNoObject) {
  EXPECT_OK(store_->remove_unfinished("folder", any_upload));
  ASSERT_OK(put_object(*store_, "folder/kept", "kept"));
  {
    const auto upload = must(store_->create("folder/a"));
    ASSERT_OK(upload->append(std::string(kLargeBytes / 2, 'a')));
    EXPECT_EQ(list("folder"), (Listing{{"kept", 4}}));
    EXPECT_EQ(error_code(store_->open("folder/a")), ENOENT);
  }
  EXPECT_OK(store_->remove_unfinished("folder", any_upload));
  EXPECT_EQ(list("folder"), (Listing{{"kept", 4}}));
  EXPECT_OK(put_object(*store_, "folder/a", "again"));
}

TEST_F(StoreContract, OfRacingWritersOneWins) {
  // A local store has its lock instead, and gets them one by one.
  const bool at_once = std::getenv("PACKFS_TEST_STORE") != nullptr;
  for (const std::string name : {"folder/1", "folder/2", "folder/3"}) {
    std::vector<int> codes(6);
    {
      std::vector<std::jthread> writers;
      for (size_t i = 0; i < codes.size(); ++i) {
        writers.emplace_back(
            [&, i] { codes[i] = error_code(put_object(*store_, name, noise(100, i))); });
        if (!at_once) writers.back().join();
      }
    }
    ASSERT_EQ(std::ranges::count(codes, 0), 1);
    EXPECT_EQ(std::ranges::count(codes, EEXIST), 5);
    EXPECT_EQ(get(name), noise(100, std::ranges::find(codes, 0) - codes.begin()));
  }
}

TEST(LocalStore, ARefusedUploadLeavesNoFile) {
  FakeDisk disk;
  LocalStore store(disk, "/");
  ASSERT_OK(put_object(store, "folder/a", "first"));
  EXPECT_EQ(error_code(put_object(store, "folder/a", "second")), EEXIST);
  EXPECT_EQ(must(disk.read_file("/folder/a")), "first");
  EXPECT_EQ(disk.files().size(), 1U);
}

TEST(LocalStore, HidesUnfinishedUploadsAndClearsThemAway) {
  FakeDisk disk;
  LocalStore store(disk, "/");
  const auto upload = must(store.create("folder/a"));
  EXPECT_TRUE(must(store.list("folder")).empty());
  EXPECT_EQ(error_code(store.open("folder/a")), ENOENT);
  ASSERT_OK(store.remove_unfinished("folder", any_upload));
  EXPECT_TRUE(disk.files().empty());
}

TEST(LocalStore, RemovalIsDurableButSparesReaders) {
  FakeDisk disk;
  LocalStore store(disk, "/");
  const std::string bytes = noise(5 * kMiB, 1);
  EXPECT_OK(store.remove("folder/never"));
  ASSERT_OK(put_object(store, "folder/a", bytes));
  const auto object = must(store.open("folder/a"));
  ASSERT_OK(store.remove("folder/a"));
  ASSERT_OK(store.copy_in(*object, "folder/b"));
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
    const Status stored = put_object(store, "folder/a", bytes);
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
    ASSERT_FALSE(put_object(*std::make_unique<LocalStore>(disk, "/"), "folder/a", "lost"));
    disk.kill();
    LocalStore store(disk, "/");
    ASSERT_OK(store.remove_unfinished("folder", any_upload));
    ASSERT_OK(put_object(store, "folder/a", "kept"));
    disk.power_cut(0);
    EXPECT_EQ(disk.read_file("/folder/a").value_or(""), "kept") << operations;
  }
}

}  // namespace
}  // namespace packfs

#include "packer/objects/cached_store.h"

#include <future>
#include <semaphore>
#include <thread>

#include "base/text.h"
#include "packer/objects/local_store.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

// Counts what is asked of a local store, and can be down or slow.
class Server final : public ObjectStore {
 public:
  void put(const std::string& name, std::string_view bytes) {
    const auto upload = must(create(name));
    must(upload->append(bytes));
    must(upload->finish());
  }

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return store_.create(name);
  }
  Result<std::shared_ptr<const Readable>> open(const std::string& name) override {
    if (down) return fail(EIO);
    return std::make_shared<const Object>(*this, TRY(store_.open(name)));
  }
  Result<std::vector<DirectoryEntry>> list(const std::string& name) override {
    return store_.list(name);
  }
  Status remove(const std::string& name) override { return store_.remove(name); }
  Status remove_unfinished(const std::string& name, const ChoosesUpload& chooses) override {
    return store_.remove_unfinished(name, chooses);
  }

  std::atomic<bool> down = false;
  std::atomic<uint64_t> reads = 0, bytes_read = 0;
  std::function<void()> before_read = [] {};

 private:
  struct Object final : Readable {
    Object(Server& owner, std::shared_ptr<const Readable> bytes)
        : server(owner), inner(std::move(bytes)) {}
    const std::string& name() const override { return inner->name(); }
    Result<uint64_t> size() const override { return inner->size(); }
    Result<std::string> read(uint64_t offset, size_t count) const override {
      ++server.reads;
      server.bytes_read += count;
      server.before_read();
      return server.down ? fail(EIO) : inner->read(offset, count);
    }

    Server& server;
    std::shared_ptr<const Readable> inner;
  };

  FakeDisk disk_;
  LocalStore store_{disk_, "/"};
};

class DiskCache : public testing::Test {
 protected:
  DiskCache() { server_->put("f/a", bytes_); }

  // As in a new process.
  std::unique_ptr<ObjectStore> start(uint64_t capacity = kGiB, uint64_t store_id = 1) {
    return with_disk_cache(server_, disk_, "/cache", capacity, store_id);
  }
  std::shared_ptr<const Readable> open(uint64_t capacity = kGiB) {
    return must(start(capacity)->open("f/a"));
  }
  bool reads_right(const Readable& object, uint64_t offset, size_t count) {
    return must(object.read(offset, count)) ==
           bytes_.substr(std::min(offset, bytes_.size()), count);
  }
  void scan(const Readable& object) {
    for (uint64_t at = 0; at < bytes_.size(); at += 50000)
      ASSERT_TRUE(reads_right(object, at, 50000));
  }

  const std::string bytes_ = noise(8 * kMiB + 123, 1);
  std::shared_ptr<Server> server_ = std::make_shared<Server>();
  FakeDisk disk_;
};

TEST_F(DiskCache, ReadsAheadOnlyForASequentialReader) {
  scan(*open());
  EXPECT_LE(server_->reads, 6U);
  EXPECT_EQ(server_->bytes_read.exchange(0), bytes_.size());
  const auto other = must(start(kGiB, 2)->open("f/a"));
  for (const uint64_t at : {5, 1, 7, 3}) EXPECT_TRUE(reads_right(*other, at * kMiB, 100));
  EXPECT_EQ(server_->bytes_read, kMiB);
}

TEST_F(DiskCache, ServesWhatItHasAfterARestartInAnOutage) {
  ASSERT_TRUE(reads_right(*open(), kMiB, kMiB));
  EXPECT_EQ(server_->reads, 1U);
  server_->down = true;
  const auto object = open();
  EXPECT_EQ(must(object->size()), bytes_.size());
  EXPECT_TRUE(reads_right(*object, kMiB + 5, 500000));
  EXPECT_EQ(error_code(object->read(0, 1)), EIO);
  EXPECT_EQ(error_code(start(kGiB, 2)->open("f/a")), EIO);
  server_->down = false;
  scan(*object);
}

TEST_F(DiskCache, DamageAndADeadDiskAreOnlyMisses) {
  scan(*open());
  const std::vector<std::string> files = disk_.files();
  for (size_t i = 0; i < files.size(); ++i) {
    if (i % 3 == 0) disk_.flip_bit(files[i], 70);
    if (i % 3 == 1) disk_.cut(files[i], i % 2 * 9);
    if (i % 3 == 2) must(disk_.replace_file(files[i], must(disk_.read_file(files[2]))));
  }
  scan(*open());
  server_->down = true;
  scan(*open());
  server_->down = false;
  server_->reads = 0;
  disk_.crash_after(0);
  scan(*must(start(kGiB, 2)->open("f/a")));
  EXPECT_LE(server_->reads, 6U);
}

TEST_F(DiskCache, StaysWithinItsCapacityAndKeepsWhatIsUsed) {
  must(disk_.make_directory("/cache"));
  must(disk_.replace_file("/cache/foreign", "kept"));
  const auto object = open(4 * kMiB);
  for (uint64_t at = 8 * kMiB; at > 0; at -= 256 * kKiB) {
    ASSERT_TRUE(reads_right(*object, at, 1) && reads_right(*object, 8 * kMiB, 1));
    ASSERT_LE(disk_.bytes_in("/cache"), 4 * kMiB);
  }
  EXPECT_GT(disk_.bytes_in("/cache"), 3 * kMiB);
  server_->down = true;
  EXPECT_TRUE(reads_right(*open(), 8 * kMiB, 1));
  EXPECT_TRUE(disk_.exists("/cache/foreign"));
}

TEST_F(DiskCache, LeavesATenthOfItsDiskFree) {
  disk_.set_capacity(5 * kMiB);
  scan(*open());
  EXPECT_GE(must(disk_.space("/")).free_bytes, kMiB / 2);
  EXPECT_GT(disk_.bytes_in("/cache"), 3 * kMiB);
}

TEST_F(DiskCache, ForgetsARemovedObject) {
  const auto store = start();
  const auto object = must(store->open("f/a"));
  scan(*object);
  ASSERT_OK(store->remove("f/a"));
  EXPECT_TRUE(disk_.files().empty());
  EXPECT_EQ(error_code(object->read(0, 1)), ENOENT);
  EXPECT_EQ(error_code(store->open("f/a")), ENOENT);
  server_->put("f/a", noise(bytes_.size(), 2));
  EXPECT_EQ(must(must(store->open("f/a"))->read(0, 99)), noise(99, 2));
}

TEST_F(DiskCache, ASlowFetchIsSharedAndBlocksNoCachedRead) {
  const auto store = start();
  const auto read = [&](uint64_t at) { return reads_right(*must(store->open("f/a")), at, 10); };
  ASSERT_TRUE(read(0));
  std::counting_semaphore<> entered(0), released(0);
  server_->before_read = [&] {
    entered.release();
    released.acquire();
  };
  std::vector<std::future<bool>> readers;
  for (uint64_t i = 0; i < 4; ++i)
    readers.push_back(std::async(std::launch::async, read, kMiB + i));
  entered.acquire();
  EXPECT_TRUE(read(20));
  released.release(4);
  for (auto& reader : readers) EXPECT_TRUE(reader.get());
  EXPECT_EQ(server_->reads, 2U);
}

TEST_F(DiskCache, ThreadsAndProcessesShareADirectory) {
  const std::shared_ptr<const Readable> objects[] = {open(2 * kMiB), open(2 * kMiB)};
  std::vector<std::jthread> readers;
  for (uint64_t seed = 0; seed < 6; ++seed) {
    readers.emplace_back([&, seed] {
      std::mt19937_64 random(seed);
      for (int i = 0; i < 40; ++i)
        EXPECT_TRUE(reads_right(*objects[seed % 2], random() % (9 * kMiB), random() % 700000));
    });
  }
  readers.clear();
  EXPECT_LE(disk_.bytes_in("/cache"), 2 * kMiB + 512 * kKiB);
}

}  // namespace
}  // namespace packfs

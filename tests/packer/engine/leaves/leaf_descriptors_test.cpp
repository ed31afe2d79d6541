#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "index/tree/path.h"
#include "packer/replication/open.h"
#include "packer/upkeep/checkpoint.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

constexpr size_t kDescriptors = 64;
constexpr size_t kObjects = 100;
constexpr size_t kFilesInObject = 4;

// A store on the real disk, with more leaf objects than kDescriptors.
struct ManyLeafObjects {
  ManyLeafObjects() {
    TestStore store;
    must(store.open());
    for (size_t object = 0; object < kObjects; ++object) {
      must(store.put(noise_files(fmt::format("{}/", object), kFilesInObject, 10)));
      must(store.volume->committer().seal());
    }
    must(write_checkpoint(*store.volume, no_progress));
    must(store.volume->close());
    store.volume.reset();
    if (store.stored("leaves").size() != kObjects || mkdtemp(path.data()) == nullptr)
      throw std::runtime_error("the store could not be set up");
    for (const std::string& file : store.stored()) {
      if (is_within(file, TestStore::kPath + "/index")) continue;
      const std::filesystem::path copy = path + file.substr(TestStore::kPath.size());
      std::filesystem::create_directories(copy.parent_path());
      std::ofstream(copy) << must(store.disk->read_file(file));
    }
  }
  ~ManyLeafObjects() { std::filesystem::remove_all(path); }

  std::string path = testing::TempDir() + "packfs-leaves-XXXXXX";
};

bool lists_all(Volume& volume) {
  size_t files = 0;
  must(volume.reader().view().tree().walk(kRootIno, "", [&](auto&, Link, const Inode& inode) {
    files += inode.is_file() ? 1 : 0;
    return true;
  }));
  return files == kObjects * kFilesInObject;
}

// In a process of its own, since a hard limit cannot be raised again.
void expect_with_few_descriptors(bool hard, const std::function<bool(const std::string&)>& works) {
  const auto run = [&] {
    const ManyLeafObjects store;
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files = {kDescriptors, hard ? kDescriptors : files.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &files) == 0 && works(store.path);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(run() ? 0 : 1), testing::ExitedWithCode(0), "");
}

TEST(LeafDescriptors, AReaderAndAWriterNeedNoneForEachObject) {
  expect_with_few_descriptors(/*hard=*/true, [](const std::string& path) {
    const bool read = lists_all(*must(open_reader(path)));
    return read && lists_all(*must(open_writer(path, {})));
  });
}

TEST(LeafDescriptors, AReaderRaisesItsLimitToHoldEveryObject) {
  expect_with_few_descriptors(/*hard=*/false, [](const std::string& path) {
    const auto reader = must(open_reader(path));
    std::filesystem::remove_all(path + "/leaves");
    return lists_all(*reader);
  });
}

}  // namespace
}  // namespace packfs

#include "packer/interchange/directory_source.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/xattr.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

namespace packfs {
namespace {

class DirectoryWalk : public testing::Test {
 protected:
  using Path = std::filesystem::path;

  void SetUp() override {
    std::string pattern = testing::TempDir() + "packfs-walk-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    top_ = pattern;
  }
  void TearDown() override { remove_all(top_); }

  // Directories of any depth with files of all kinds and sizes, hard links and xattrs.
  void grow_tree(unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Path> directories{top_};
    std::vector<Path> files;
    for (int number = 0; number < 600; ++number) {
      const Path parent =
          random() % 2 == 0 ? directories.back() : directories[random() % directories.size()];
      const Path path = parent / fmt::format("{}-{}", random() % 100, number);
      const auto kind = random() % 20;
      if (kind < 3) {
        create_directory(directories.emplace_back(path));
      } else if (kind < 6 && !files.empty()) {
        create_hard_link(files[random() % files.size()], path);
      } else if (kind == 6) {
        create_symlink("nowhere", files.emplace_back(path));
      } else if (kind == 7) {
        ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
      } else {
        std::ofstream file(files.emplace_back(path));
        if (kind == 8) file.seekp(20'000);
        file << path << std::string(random() % (kind == 9 ? 150'000 : 3000), 'x');
        if (kind == 10) setxattr(path.c_str(), "user.kind", "ten", 3, 0);
      }
    }
  }

  std::unique_ptr<DirectorySource> walk(WalkOptions options) {
    return DirectorySource::open(top_, std::move(options)).value();
  }

  // All that a consumer learns who reads, declines and passes over in runs that `seed` picks.
  std::vector<std::string> transcript(WalkOptions options, unsigned seed) {
    std::mt19937 random(seed);
    const auto source = walk(std::move(options));
    std::vector<std::string> lines;
    bool reads = true;
    while (const auto item = source->next().value()) {
      std::string line =
          fmt::format("{} {:o} {} {} {} {} {}", item->path, item->mode, item->size, item->target,
                      item->link_to.value_or(""), item->problem, source->position().done);
      for (const auto& [name, value] : item->xattrs) line += name + value;
      if (random() % 20 == 0) reads = !reads;
      for (bool more = reads && S_ISREG(item->mode); more;) {
        const Piece piece = source->read().value();
        line += fmt::format(" {}:{}", piece.offset, std::hash<std::string_view>()(piece.bytes));
        more = !piece.bytes.empty();
      }
      if (random() % 10 == 0) source->decline();
      lines.push_back(line);
    }
    return lines;
  }

  // How many descriptors are open on that path or below it.
  static size_t open_below(const Path& path) {
    size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      count += read_symlink(entry.path(), closed).string().starts_with(path.string()) ? 1 : 0;
    }
    return count;
  }

  static bool comes_open(const Path& path, size_t times = 1) {
    for (int tries = 0; tries < 30'000; ++tries) {
      if (open_below(path) >= times) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return false;
  }

  Path top_;
};

TEST_F(DirectoryWalk, GivesTheSameWithAnyNumberOfJobs) {
  grow_tree(1);
  const auto accepts = [](const std::string& path, bool) { return !path.ends_with("7"); };
  for (unsigned seed = 0; seed < 4; ++seed) {
    WalkOptions options;
    if (seed % 2 == 1) options.accepts = accepts;
    const auto expected = transcript(options, seed);
    ASSERT_GT(expected.size(), 100U);
    for (const size_t jobs : {kAutomaticJobs, size_t{2}, size_t{32}}) {
      options.jobs = jobs;
      EXPECT_EQ(transcript(options, seed), expected) << jobs << " jobs, seed " << seed;
    }
  }
}

TEST_F(DirectoryWalk, SortsADirectoryThatIsTooLargeToListAhead) {
  std::vector<std::string> expected{"", "first", "wide"};
  std::ofstream(top_ / "first") << "bytes";
  create_directory(top_ / "wide");
  for (int number = 0; number < 2100; ++number) {
    create_hard_link(top_ / "first",
                     top_ / expected.emplace_back(fmt::format("wide/{:04}", number)));
  }
  const auto source = walk({.jobs = 8});
  std::vector<std::string> paths;
  while (const auto item = source->next().value()) {
    ASSERT_TRUE(item->path != "first" || comes_open(top_ / "wide"));
    paths.push_back(item->path);
  }
  EXPECT_EQ(paths, expected);
}

TEST_F(DirectoryWalk, RemovesEveryNameOfFilesThatWereOpenedAhead) {
  grow_tree(2);
  const auto source = walk({.jobs = 16, .removes = true});
  while (const auto item = source->next().value()) {
    if (S_ISDIR(item->mode)) {
      source->let_go();
    } else {
      const Status removed = source->remove();
      EXPECT_TRUE(removed) << item->path << ": " << removed.error().message;
    }
  }
  for (const auto& left : std::filesystem::recursive_directory_iterator(top_)) {
    EXPECT_TRUE(left.is_directory()) << left.path();
  }
}

TEST_F(DirectoryWalk, AFileOpenedAheadFailsOnlyForAChangeInItsTurn) {
  create_directory(top_ / "below");
  std::ofstream(top_ / "first") << "bytes";
  const Path large = top_ / "below/large";
  std::ofstream(large) << std::string(SourceFile::kSmallBytes + 1, 'x');
  const auto source = walk({.jobs = 4});
  source->next().value();
  ASSERT_EQ(source->next().value()->path, "first");
  ASSERT_TRUE(comes_open(large));
  std::ofstream(large, std::ios::app) << "y";
  source->next().value();
  EXPECT_EQ(source->next().value()->size, SourceFile::kSmallBytes + 2);
  EXPECT_TRUE(source->read().value().bytes.ends_with("xy"));
  std::ofstream(large, std::ios::app) << "z";
  EXPECT_TRUE(source->read().failed_with(EAGAIN));
}

TEST_F(DirectoryWalk, HoldsABoundedNumberOfDescriptorsAndClosesThemWhenCutShort) {
  std::ofstream(top_ / "0") << std::string(SourceFile::kSmallBytes + 1, 'x');
  for (int number = 1; number < 3000; ++number) {
    create_hard_link(top_ / "0", top_ / std::to_string(number));
  }
  auto source = walk({.jobs = kMostJobs});
  source->next().value();
  source->next().value();
  ASSERT_TRUE(comes_open(top_, 50));
  for (int sample = 0; sample < 20; ++sample) {
    source->next().value();
    EXPECT_LT(open_below(top_), 1024U);
  }
  source.reset();
  EXPECT_EQ(open_below(top_), 0U);
}

}  // namespace
}  // namespace packfs

#include "packer/format/leaf_format.h"

#include <sys/stat.h>

#include <limits>

#include "tests/support/expect.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

LeafFiles files_in_sequence(uint64_t count) {
  LeafFiles files;
  for (uint64_t index = 0; index < count; ++index) {
    files.push_back({.ino = kFirstId + index,
                     .cookie = kFirstId + index,
                     .content = kFirstContent + index,
                     .name = fmt::format("event-{:06}.json", index),
                     .named = 1,
                     .changed = 1,
                     .mode = S_IFREG | 0644,
                     .size = 1000,
                     .container = 1,
                     .offset = 512 + 1536 * index,
                     .hash = checksum(encode(index))});
  }
  return files;
}

Result<LeafFiles> coded_and_back(const LeafFiles& files) {
  return decode_leaf(TRY(encode_leaf(files)));
}

TEST(LeafCoding, ExtremeValuesComeBackInEveryOrder) {
  constexpr Time kEarliest{std::numeric_limits<int64_t>::min(), 0};
  constexpr Time kLatest{std::numeric_limits<int64_t>::max(), 999'999'999};
  const LeafFile low{.ino = kFirstId,
                     .content = kFirstContent,
                     .name = "\x01",
                     .mode = S_IFREG,
                     .atime = kLatest,
                     .mtime = kEarliest,
                     .ctime = kEarliest,
                     .arrived_seconds = kLatest.seconds};
  const LeafFile high{.ino = UINT64_MAX,
                      .content = (uint64_t{1} << 62) - 1,
                      .name = std::string(kMaxNameBytes, '\xff'),
                      .named = UINT64_MAX,
                      .changed = UINT64_MAX / 2 + 1,
                      .mode = S_IFREG | 07777,
                      .uid = UINT32_MAX,
                      .gid = UINT32_MAX,
                      .size = kMaxContentBytes,
                      .atime = kEarliest,
                      .mtime = kLatest,
                      .ctime = kLatest,
                      .arrived_seconds = kEarliest.seconds,
                      .container = UINT64_MAX,
                      .offset = UINT64_MAX,
                      .hash = UINT64_MAX};
  LeafFiles files{high, high, low, low, high, low};
  for (size_t index = 0; index < files.size(); ++index) files[index].cookie = kFirstId + index;
  files.back().cookie = UINT64_MAX;
  EXPECT_EQ(must(coded_and_back(files)), files);
  for (const LeafFile& file : files) EXPECT_EQ(must(coded_and_back({file})), LeafFiles{file});
}

TEST(LeafCoding, TheLargestLeafComesBack) {
  LeafFiles files = files_in_sequence(kMaxLeafFiles);
  for (LeafFile& file : files) {
    file.name = noise(kMaxNameBytes, file.ino);
    std::ranges::replace(file.name, '/', 'a');
    std::ranges::replace(file.name, '\0', 'b');
    file.named = file.container = file.offset = file.hash;
  }
  EXPECT_EQ(must(coded_and_back(files)), files);
  EXPECT_EQ(error_code(coded_and_back(files_in_sequence(kMaxLeafFiles + 1))), kDamaged);
}

TEST(LeafCoding, FilesInSequenceTakeLittleMoreThanTheirHashes) {
  EXPECT_LT(must(encode_leaf(files_in_sequence(128))).size(), 128 * 12U);
}

TEST(LeafCoding, WhatIsNoPlainFileOrOutOfOrderIsRefused) {
  const std::vector<void (*)(LeafFile&)> flaws{
      [](LeafFile& file) { file.name = ".."; },
      [](LeafFile& file) { file.name = "a/b"; },
      [](LeafFile& file) { file.name = std::string(kMaxNameBytes + 1, 'n'); },
      [](LeafFile& file) { file.mode = S_IFDIR | 0755; },
      [](LeafFile& file) { file.ino = kRootIno; },
      [](LeafFile& file) { file.content = kLostContent; },
      [](LeafFile& file) { file.size = kMaxContentBytes + 1; },
      [](LeafFile& file) { --file.cookie; }};
  for (size_t flaw = 0; flaw < flaws.size(); ++flaw) {
    LeafFiles files = files_in_sequence(3);
    flaws[flaw](files[1]);
    EXPECT_EQ(error_code(coded_and_back(files)), kDamaged) << flaw;
  }
}

}  // namespace
}  // namespace packfs

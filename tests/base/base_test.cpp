#include "base/coding.h"
#include "base/compression.h"
#include "base/lru_cache.h"
#include "base/text.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"

namespace packfs {
namespace {

struct Sample {
  uint32_t small = 0;
  int64_t negative = 0;
  std::optional<std::string> text;
  std::vector<std::variant<uint64_t, std::string>> items;

  PACKFS_FIELDS(small, negative, text, items)
  bool operator==(const Sample&) const = default;
};

TEST(Coding, StoredBytesAreAsDocumented) {
  EXPECT_EQ(encode(Sample{300, -2, "a", {"b"}}), "\xac\x02\x03\x01\x01\x61\x01\x01\x01\x62");
}

TEST(Coding, DecodesExactlyOneValue) {
  const Sample sample{UINT32_MAX, INT64_MIN, std::string("a\0b", 3), {UINT64_MAX, ""}};
  const std::string bytes = encode(sample);
  EXPECT_EQ(must(decode<Sample>(bytes)), sample);
  EXPECT_EQ(error_code(decode<Sample>(bytes + "x")), kDamaged);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(error_code(decode<Sample>(bytes.substr(0, size))), kDamaged) << size;
  }
}

TEST(Coding, RejectsNumbersAndCountsThatDoNotFit) {
  const std::string huge = encode(UINT64_MAX);
  EXPECT_EQ(error_code(decode<uint32_t>(huge)), kDamaged);
  EXPECT_EQ(error_code(decode<std::string>(huge)), kDamaged);
  EXPECT_EQ(error_code(decode<std::vector<uint64_t>>(huge)), kDamaged);
  EXPECT_EQ(error_code(decode<std::variant<uint64_t, std::string>>("\x02\x01")), kDamaged);
}

TEST(Coding, OrderedNumbersSortAsBytes) {
  std::string previous;
  for (const uint64_t number : {0UL, 1UL, 127UL, 128UL, 255UL, 256UL, 1UL << 32, UINT64_MAX}) {
    std::string bytes;
    put_ordered(bytes, number);
    EXPECT_LT(previous, bytes);
    EXPECT_EQ(Decoder(bytes).ordered(), number);
    previous = bytes;
  }
}

TEST(Frames, DecodeOnlyWholeAndWithinTheLimit) {
  const std::string plain(1000, 'x');
  const std::string frame = must(compress(plain, 3));
  EXPECT_EQ(must(decompress(frame, 1000)), plain);
  EXPECT_EQ(error_code(decompress(frame, 999)), kDamaged);
  EXPECT_EQ(error_code(decompress(frame + frame, 2000)), kDamaged);
  EXPECT_EQ(frame_size(frame + frame), frame.size());
  EXPECT_EQ(frame_size(frame.substr(0, frame.size() - 1)), 0U);
}

TEST(Text, ReadsSizesAsPeopleTypeThem) {
  for (const char* text : {"128M", "128MiB", " 128 mb ", "0.125G", "134217728"}) {
    EXPECT_EQ(must(parse_size(text)), 128 * kMiB) << text;
  }
  for (const char* text : {"", "M", "-1", "1.2.3K", "12 parsecs", "1M 5", "0.5", "99999999T"}) {
    EXPECT_EQ(error_code(parse_size(text)), EINVAL) << text;
  }
}

TEST(Text, ReadsDurationsAsPeopleTypeThem) {
  for (const char* text : {"5400", "90m", "1h 30m", "1h30min", "1.5 Hours"}) {
    EXPECT_EQ(must(parse_duration(text)), 90 * kMinute) << text;
  }
  for (const char* text : {"", "soon", "5ms", "1h 30", "-1s"}) {
    EXPECT_EQ(error_code(parse_duration(text)), EINVAL) << text;
  }
}

TEST(Text, RefusesDurationsWithTwoReadings) {
  for (const char* text : {"30", " 1.5 ", "6M", "6 M", "1y6m", "1Y 6M 2D", "6 months"}) {
    EXPECT_EQ(error_code(parse_unambiguous_duration(text)), EINVAL) << text;
  }
  for (const char* text : {"90m", "90 MIN", "1H30M", "89M 60S", "1.5h"}) {
    EXPECT_EQ(must(parse_unambiguous_duration(text)), 90 * kMinute) << text;
  }
  EXPECT_EQ(must(parse_unambiguous_duration("0")), 0U);
}

TEST(Text, ExactFormsParseBack) {
  for (const uint64_t number : {0UL, 1UL, 90UL, 1025UL, 7 * kDay, 128 * kMiB, 4096 * kGiB}) {
    EXPECT_EQ(must(parse_size(format_exact_size(number))), number);
    EXPECT_EQ(must(parse_duration(format_duration(number))), number);
  }
  EXPECT_EQ(format_size(1536 * kKiB), "1.5 MiB");
}

TEST(Text, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("größe 😀"), "größe 😀");
  EXPECT_EQ(printable("\x1b[2J\n\\"), R"(\x1b[2J\x0a\\)");
  EXPECT_EQ(printable("\xc2\x9b \xc0\x80 \xed\xa0\x80 \xe2"),
            R"(\xc2\x9b \xc0\x80 \xed\xa0\x80 \xe2)");
}

TEST(Text, SuggestsOnlyCloseNames) {
  EXPECT_EQ(suggestion("stauts", {"mount", "status"}), "; did you mean 'status'?");
  EXPECT_EQ(suggestion("banana", {"mount", "status"}), "");
}

TEST(LruCache, EvictsTheLeastRecentlyUsedAndKeepsTheNewest) {
  LruCache<int, int> cache(2);
  const auto value = std::make_shared<int>(7);
  cache.insert(1, value, 1);
  cache.insert(2, value, 1);
  EXPECT_EQ(cache.find(1), value);
  cache.insert(3, value, 1);
  EXPECT_EQ(cache.find(2), nullptr);
  EXPECT_EQ(cache.find(1), value);
  cache.insert(4, value, 100);
  EXPECT_EQ(cache.find(1), nullptr);
  EXPECT_EQ(cache.find(4), value);
}

TEST(ReplaceFile, IsAtomicAndDurable) {
  for (uint64_t trial = 0; trial < 200; ++trial) {
    FakeDisk disk;
    must(disk.replace_file("/file", "old"));
    disk.crash_after(trial % 7);
    const Status replaced = disk.replace_file("/file", "newer");
    disk.power_cut(trial);
    const std::string found = must(disk.read_file("/file"));
    EXPECT_TRUE(found == "newer" || (!replaced && found == "old")) << trial;
  }
}

}  // namespace
}  // namespace packfs

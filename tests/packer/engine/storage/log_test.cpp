#include "packer/engine/storage/log.h"

#include <algorithm>
#include <set>

#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

using Strings = std::vector<std::string>;

constexpr uint64_t kLogStoreId = 77;
constexpr const char* kFirstSegment = "/log/00000000000000000000.log";

struct Recovered {
  std::unique_ptr<Log> log;
  Strings records;  // changes, then data or "?"
  LogExtent extent;
};

Result<Recovered> recover(Disk& disk, uint64_t from = 0, bool skip_damage = false) {
  const LogReader reader = TRY(LogReader::open(disk, "/log", kLogStoreId, from, OpenMode::kUpdate));
  const uint64_t mark = TRY(read_log_mark(disk, "/log", kLogStoreId));
  Recovered found;
  const auto collect = [&](uint64_t position, const log_format::RecordHead& head) {
    found.records.push_back(head.changes + reader.read_data(position, 0).value_or("?"));
    return Status();
  };
  found.extent = TRY(reader.replay(from, mark, skip_damage, collect));
  found.log = TRY(Log::resume(disk, "/log", kLogStoreId, reader, from, found.extent));
  return found;
}

Strings records(Disk& disk) { return must(recover(disk)).records; }

class LogFile : public testing::Test {
 protected:
  static constexpr uint64_t kHeadBytes = log_format::kFixedBytes + 1;
  static constexpr uint64_t kRecordBytes = 2 * kHeadBytes + 1;

  LogFile() {
    must(Log::create(disk, "/log"));
    log = must(recover(disk)).log;
  }

  void append_synced(const Strings& changes) {
    for (const std::string& change : changes) {
      must(log->append(change, "1"));
      must(log->sync());
    }
  }

  FakeDisk disk;
  std::unique_ptr<Log> log;
};

TEST_F(LogFile, ATornTailIsTheEndAndIsWrittenOver) {
  append_synced({"a"});
  ASSERT_OK(log->append("b", "2"));
  for (uint64_t size = kRecordBytes; size < log->end(); size += 7) {
    const auto copy = disk.clone();
    copy->cut(kFirstSegment, size);
    ASSERT_OK(must(recover(*copy)).log->append("c", "3"));
    EXPECT_EQ(records(*copy), (Strings{"a1", "c3"})) << size;
  }
}

TEST_F(LogFile, ACrashAnywhereLeavesAPrefixWithAllThatWasSynced) {
  Strings planned;
  for (uint64_t i = 0; i < 12; ++i) planned.push_back(noise(1 + i * 900, i));
  size_t synced = 0;
  for (uint64_t trial = 0; synced < planned.size(); ++trial) {
    SCOPED_TRACE(trial);
    const auto copy = disk.clone();
    const auto writer = must(recover(*copy)).log;
    copy->crash_after(trial / 16);
    synced = 0;
    for (size_t i = 0; i < planned.size(); ++i) {
      if (!writer->append(planned[i].substr(0, 1), planned[i].substr(1))) break;
      if (i % 3 == 1 && !writer->rotate()) break;
      if (i % 4 == 3 && writer->sync()) synced = i + 1;
    }
    copy->power_cut(trial);
    copy->crash_after(trial % 5);
    std::ignore = recover(*copy);
    copy->power_cut(trial / 3);
    const Strings found = records(*copy);
    ASSERT_GE(found.size(), synced);
    ASSERT_EQ(std::ranges::mismatch(found, planned).in1, found.end());
    copy->power_cut(trial / 5);
    ASSERT_TRUE(records(*copy) == found);
  }
}

TEST_F(LogFile, SmallSyncsSeldomLengthenASegmentAndItsZerosAreNoRecords) {
  const Strings changes(200, "a");
  std::set<uint64_t> lengths;
  for (const std::string& change : changes) {
    append_synced({change});
    lengths.insert(disk.bytes_in("/log"));
  }
  EXPECT_LT(lengths.size(), 10);
  ASSERT_OK(log->rotate());
  append_synced({"b", "b", "b"});
  disk.power_cut(0);
  Strings expected(changes.size(), "a1");
  expected.insert(expected.end(), 3, "b1");
  EXPECT_EQ(records(disk), expected);
}

TEST_F(LogFile, AReaderTakesRecordsWrittenOverThePaddingForNoDamage) {
  append_synced(Strings(8, "a"));
  const LogReader reader = must(LogReader::open(disk, "/log", kLogStoreId, 0, OpenMode::kRead));
  std::string seen;
  ASSERT_OK(reader.replay(0, 0, false, [&](uint64_t, const log_format::RecordHead& head) {
    if (seen.empty()) append_synced({"b", "c", "d"});
    seen += head.changes;
    return Status();
  }));
  EXPECT_EQ(seen, "aaaaaaaabcd");
}

TEST_F(LogFile, AFlippedBitHarmsOnlyTheDataThatItIsIn) {
  append_synced({"a", "b", "c"});
  for (uint64_t bit = 0; bit < 8 * log->end(); bit += 3) {
    const auto copy = disk.clone();
    copy->flip_bit(kFirstSegment, bit);
    Strings expected{"a1", "b1", "c1"};
    if (bit / 8 % kRecordBytes == 2 * kHeadBytes) expected[bit / 8 / kRecordBytes][1] = '?';
    ASSERT_EQ(records(*copy), expected) << bit;
  }
}

TEST_F(LogFile, ALaterRecordShowsThatALostOneWasSynced) {
  append_synced({"a", "b", "c"});
  disk.cut("/log/synced", 0);
  disk.flip_bit(kFirstSegment, 8 * kRecordBytes);
  disk.flip_bit(kFirstSegment, 8 * (kRecordBytes + kHeadBytes));
  EXPECT_EQ(error_code(recover(disk)), kDamaged);
  const Recovered salvaged = must(recover(disk, 0, /*skip_damage=*/true));
  EXPECT_EQ(salvaged.records, (Strings{"a1", "c1"}));
  EXPECT_EQ(salvaged.extent.lost_bytes, kRecordBytes);
}

TEST_F(LogFile, TheMarkShowsACutOrMissingSegment) {
  append_synced({"a", "b"});
  disk.cut(kFirstSegment, kRecordBytes);
  EXPECT_EQ(error_code(recover(disk)), kDamaged);
  must(disk.remove(kFirstSegment));
  EXPECT_EQ(error_code(recover(disk)), kDamaged);
}

TEST_F(LogFile, ARecordIsValidOnlyInItsOwnStoreAndPlace) {
  const std::string record = log_format::encode_heads(kLogStoreId, 100, 0, "a", "");
  EXPECT_TRUE(must(log_format::decode_head(kLogStoreId, 100, record)));
  EXPECT_FALSE(must(log_format::decode_head(kLogStoreId, 101, record)));
  EXPECT_FALSE(must(log_format::decode_head(kLogStoreId + 1, 100, record)));
}

TEST_F(LogFile, AFailedSyncStaysFailedUntilACommitTakesOver) {
  ASSERT_OK(log->append("a", "1"));
  disk.fail_sync(".log");
  EXPECT_EQ(error_code(log->sync()), EIO);
  EXPECT_EQ(error_code(log->sync()), EIO);
  EXPECT_EQ(error_code(log->append("b", "1")), EIO);
  ASSERT_OK(log->rotate());
  ASSERT_OK(log->drop_before(kRecordBytes, /*keep_files=*/false));
  append_synced({"c"});
  disk.power_cut(0);
  EXPECT_EQ(must(recover(disk, kRecordBytes)).records, Strings{"c1"});
}

TEST_F(LogFile, ARestartMakesDurableWhatAFailedSyncDropped) {
  ASSERT_OK(log->append("a", "1"));
  disk.fail_sync(".log");
  EXPECT_EQ(error_code(log->sync()), EIO);
  disk.kill();
  EXPECT_EQ(records(disk), Strings{"a1"});
  disk.power_cut(0);
  EXPECT_EQ(records(disk), Strings{"a1"});
}

TEST_F(LogFile, AnAppendToAFullDiskAddsNothing) {
  disk.set_capacity(500);
  EXPECT_EQ(error_code(log->append("a", noise(1000, 1))), ENOSPC);
  append_synced({"b"});
  EXPECT_EQ(disk.bytes_in("/log"), kRecordBytes + log_format::encode_mark(0, 0).size());
  disk.power_cut(0);
  EXPECT_EQ(records(disk), Strings{"b1"});
}

TEST_F(LogFile, DroppedSegmentsServeOldReadersAndAreMissedWithoutTheirCommit) {
  append_synced({"a"});
  const auto reader = log->reader();
  ASSERT_OK(log->rotate());
  ASSERT_OK(log->drop_before(log->end(), /*keep_files=*/false));
  EXPECT_FALSE(disk.exists(kFirstSegment));
  EXPECT_EQ(must(reader->read_data(0, 1)), "1");
  EXPECT_EQ(error_code(recover(disk, 0)), kDamaged);
}

}  // namespace
}  // namespace packfs

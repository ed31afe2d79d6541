#include <sys/sysmacros.h>

#include <cstdlib>
#include <filesystem>

#include "base/text.h"
#include "packer/engine/storage/container_writer.h"
#include "packer/format/container_reader.h"
#include "packer/objects/local_store.h"
#include "tests/support/expect.h"
#include "tests/support/fake_disk.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

constexpr uint64_t kFrameBytes = 4 * kKiB;
constexpr const char* kName = "containers/c.tar.zst";

struct Member {
  TarHeader header;
  std::string bytes;
  uint64_t offset = 0;
};

Member file(const std::string& path, const std::string& bytes) {
  return {{.path = path, .mode = S_IFREG | 0640, .size = bytes.size()}, bytes};
}

// One for each limit of ustar.
std::vector<Member> awkward_members() {
  return {file(std::string(100, 'a'), "fits"),
          file(std::string(155, 'b') + "/" + std::string(100, 'c'), "fits with a prefix"),
          file(std::string(255, 'd'), noise(3 * kFrameBytes, 1)),
          file("\xff\n=" + std::string(200, '\xfe'), ""),
          {{std::string(120, 'e') + "/", S_IFDIR | 0750}},
          {{"owned", S_IFREG | 0600, 4000000000, 3000000000, -86400}},
          {{.path = "symbolic", .mode = S_IFLNK | 0777, .target = std::string(300, 't')}},
          {{.path = "hard", .mode = S_IFREG, .target = std::string(255, 'd'), .hard_link = true}}};
}

Container write(ObjectStore& store, std::vector<Member>& members, unsigned threads = 1) {
  ContainerWriter writer(must(store.create(kName)), 77, {kFrameBytes, 3, threads});
  for (Member& member : members) {
    must(writer.begin_member(member.header, member.header.size));
    member.offset = must(writer.append(member.bytes));
  }
  Container record;
  must(writer.finish(record));
  return record;
}

ContainerReader reader_on(Disk& disk, const Container* record) {
  return must(ContainerReader::open(must(disk.open(kName, OpenMode::kRead)), record));
}

Result<std::string> read(const ContainerReader& reader, const Member& member) {
  const size_t first = TRY(reader.frame_at(member.offset));
  const size_t last = TRY(reader.frame_at(member.offset + member.bytes.size() - 1));
  std::string plain;
  for (const auto& frame : TRY(reader.read_frames(first, last + 1))) plain += TRY(frame);
  return plain.substr(member.offset - reader.plain_start(first), member.bytes.size());
}

Result<std::optional<TarHeader>> decode_header(std::string_view bytes) {
  Decoder in(bytes);
  return decode_tar_header([&](uint64_t count) { return std::string(in.bytes(count)); });
}

TEST(TarHeaders, RoundTripBeyondUstar) {
  std::vector<Member> members = awkward_members();
  members.push_back({{.path = "huge", .mode = S_IFREG, .size = 100 * kGiB}});
  members.push_back({{.path = "device", .mode = S_IFCHR | 0600, .device = makedev(4095, 999999)}});
  for (const Member& member : members) {
    EXPECT_EQ(must(decode_header(encode_tar_header(member.header))), member.header);
  }
  EXPECT_EQ(encode_tar_header(members[1].header).size(), kTarBlockBytes);
  EXPECT_EQ(must(decode_header(std::string(kTarBlockBytes, '\0'))), std::nullopt);
  EXPECT_EQ(error_code(decode_header(encode_tar_header(members[0].header).replace(0, 1, "x"))),
            kDamaged);
}

TEST(ContainerNames, ParseBackAndSortByGeneration) {
  using namespace container_format;
  EXPECT_LT(object_name(Name{9, 500}), object_name(Name{10, 1}));
  EXPECT_EQ(parse_name("0000000009-0000000500.tar.zst").value_or(Name{}).id, 500U);
  EXPECT_FALSE(parse_name("0000000009-0000000500.tar.zst.bak"));
  const Part part = parse_part_path(part_path({"a@1/b", 5, 4096})).value_or(Part{});
  EXPECT_EQ(std::tie(part.path, part.content, part.offset), std::tuple("a@1/b", 5U, 4096U));
  EXPECT_FALSE(parse_part_path("a/000000000005@4096"));
}

class Containers : public testing::Test {
 protected:
  // Three frames.
  static std::vector<Member> small_members() {
    return {file("a", std::string(3000, 'a')), file("b", std::string(3000, 'b')), file("c", "c")};
  }

  FakeDisk disk;
  LocalStore store{disk, "/"};
};

TEST_F(Containers, RoundTripWithSmallFilesInOneFrameEach) {
  std::vector<Member> members;
  for (uint64_t i = 1; i < 1500; ++i) members.push_back(file("f", noise(i * 97 % 6007, i)));
  for (const unsigned threads : {1, 3}) {
    must(store.remove(kName));
    const Container record = write(store, members, threads);
    const ContainerReader reader = reader_on(disk, &record);
    EXPECT_OK(reader.verify());
    EXPECT_EQ(must(reader.manifest()).members.size(), members.size());
    for (const Member& member : members) {
      ASSERT_TRUE(must(read(reader, member)) == member.bytes);
      if (member.bytes.size() + kTarBlockBytes > kFrameBytes) continue;
      ASSERT_EQ(must(reader.frame_at(member.offset - kTarBlockBytes)),
                must(reader.frame_at(member.offset + member.bytes.size() - 1)));
    }
  }
}

TEST_F(Containers, FillButDoNotPassTheirLimit) {
  ContainerWriter writer(must(store.create(kName)), 77, {64 * kKiB, 3, 2});
  for (uint64_t i = 0; must(writer.has_room(10000, kMiB)); ++i) {
    const Member member = file("f", noise(10000, i));
    ASSERT_OK(writer.begin_member(member.header, 0));
    ASSERT_OK(writer.append(member.bytes));
  }
  Container record;
  ASSERT_OK(writer.finish(record));
  EXPECT_EQ(record.stored_bytes, disk.bytes_in("containers"));
  EXPECT_LE(record.stored_bytes, kMiB);
  EXPECT_GT(record.stored_bytes, kMiB * 95 / 100);
}

TEST_F(Containers, RefuseAMemberOfTheWrongLength) {
  ContainerWriter writer(must(store.create(kName)), 77, {kFrameBytes, 3});
  ASSERT_OK(writer.begin_member(file("f", "four").header, 0));
  EXPECT_EQ(error_code(writer.append("seven")), EINVAL);
  Container record;
  EXPECT_EQ(error_code(writer.finish(record)), EINVAL);
}

TEST_F(Containers, AFlippedBitHarmsAtMostOneFrameAndVerifyFindsThat) {
  std::vector<Member> members = small_members();
  const Container record = write(store, members);
  for (uint64_t bit = 0; bit < 8 * record.stored_bytes; ++bit) {
    disk.flip_bit(kName, bit);
    const ContainerReader reader = reader_on(disk, &record);
    size_t harmed = 0;
    for (const Member& member : members) {
      const auto bytes = read(reader, member);
      ASSERT_TRUE(bytes ? *bytes == member.bytes : bytes.failed_with(kDamaged)) << bit;
      harmed += bytes ? 0 : 1;
    }
    ASSERT_LE(harmed, reader.verify() ? 0U : 1U) << bit;
    disk.flip_bit(kName, bit);
  }
}

TEST_F(Containers, ACutKeepsTheFramesBeforeIt) {
  std::vector<Member> members = small_members();
  const Container record = write(store, members);
  size_t readable = 0;
  for (uint64_t size = 0; size < record.stored_bytes; ++size) {
    const auto copy = disk.clone();
    copy->cut(kName, size);
    const ContainerReader reader = reader_on(*copy, size % 2 == 0 ? &record : nullptr);
    EXPECT_EQ(error_code(reader.verify()), kDamaged);
    for (size_t i = 0; i < members.size(); ++i) {
      const auto bytes = read(reader, members[i]);
      ASSERT_TRUE(bytes ? *bytes == members[i].bytes : bytes.failed_with(kDamaged) && i >= readable)
          << size;
      if (bytes) readable = std::max(readable, i + 1);
    }
  }
  EXPECT_EQ(readable, members.size());
}

class GnuTar : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(directory.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(directory); }

  std::string output_of(std::string_view options) const {
    const std::string command = fmt::format("cd '{}' && tar --warning=none --zstd -f {} {} >out",
                                            directory, kName, options);
    EXPECT_EQ(std::system(command.c_str()), 0) << command;
    return must(system_disk().read_file(directory + "/out"));
  }

  std::string directory = testing::TempDir() + "packfs-tar-XXXXXX";
};

TEST_F(GnuTar, ListsAndExtractsAContainer) {
  LocalStore store(system_disk(), directory);
  std::vector<Member> members = awkward_members();
  write(store, members);
  const std::string listing = output_of("-tv --numeric-owner --utc");
  EXPECT_NE(listing.find("4000000000/3000000000"), std::string::npos) << listing;
  EXPECT_NE(listing.find("1969-12-31"), std::string::npos) << listing;
  EXPECT_EQ(output_of("-xp --no-same-owner"), "");
  for (const auto& [header, bytes, offset] : members) {
    const std::string path = directory + "/" + header.path;
    if (header.hard_link) {
      EXPECT_TRUE(std::filesystem::equivalent(path, directory + "/" + header.target));
      continue;
    }
    struct stat status {};
    ASSERT_EQ(lstat(path.c_str(), &status), 0) << path;
    EXPECT_EQ(status.st_mode, header.mode) << path;
    EXPECT_EQ(status.st_mtime, header.mtime_seconds) << path;
    if (S_ISLNK(header.mode)) {
      EXPECT_EQ(std::filesystem::read_symlink(path).string(), header.target);
    } else if (S_ISREG(header.mode)) {
      EXPECT_TRUE(must(system_disk().read_file(path)) == bytes) << path;
    }
  }
}

}  // namespace
}  // namespace packfs

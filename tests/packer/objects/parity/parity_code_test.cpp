#include "packer/objects/parity/parity_code.h"

#include <set>

#include "base/text.h"
#include "tests/support/expect.h"
#include "tests/support/noise.h"

namespace packfs {
namespace {

constexpr uint64_t kSector = 4096;

struct Sectors final : Readable {
  explicit Sectors(std::string all) : bytes(std::move(all)) {}

  const std::string& name() const override { return label; }
  Result<uint64_t> size() const override { return bytes.size(); }
  Result<std::string> read(uint64_t offset, size_t count) const override {
    const auto bad = unreadable.lower_bound(offset / kSector);
    if (bad != unreadable.end() && *bad * kSector < offset + count) return fail(EIO);
    return bytes.substr(std::min(offset, bytes.size()), count);
  }
  void spoil(uint64_t offset, uint64_t count) {
    for (uint64_t at = offset; at < std::min(offset + count, bytes.size()); ++at) bytes[at] ^= 0x5a;
  }

  std::string label = "object";
  std::string bytes;
  std::set<uint64_t> unreadable;
};

testing::AssertionResult mends(const Sectors& damaged, const std::string& parity,
                               const std::string& right) {
  const Patches patches = must(find_patches(damaged, parity, 7));
  if (!patches.complete) return testing::AssertionFailure() << "the parity does not reach";
  if (must(patches.read(damaged, 0, SIZE_MAX)) == right) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the bytes are wrong";
}

TEST(Parity, MendsABurstOfOnePercentOrASectorOfAnObjectOfAnySize) {
  std::mt19937_64 random(1);
  for (const uint64_t size : {1, 30, 4096, 4097, 9000, 100 * 4096, 101 * 4096 - 1, 250 * 4096,
                              251 * 4096 + 5, 3'000'000}) {
    SCOPED_TRACE(size);
    const Sectors sound(noise(size, size));
    const std::string parity = must(make_parity(sound, 2, 7));
    const uint64_t burst = std::max(kSector, size / 100);
    for (const uint64_t at : {uint64_t{0}, kSector - 1, random() % size, random() % size}) {
      Sectors damaged = sound;
      damaged.spoil(at, burst);
      EXPECT_TRUE(mends(damaged, parity, sound.bytes)) << "at " << at;
    }
    EXPECT_TRUE(
        mends(Sectors(sound.bytes.substr(0, size - std::min(size, burst))), parity, sound.bytes));
    EXPECT_TRUE(mends(Sectors(sound.bytes + "more"), parity, sound.bytes));
    Sectors failing = sound;
    failing.unreadable = {0, (size - 1) / kSector};
    EXPECT_TRUE(mends(failing, parity, sound.bytes));
  }
}

TEST(Parity, MendsSixteenSectorsOfAFullContainer) {
  constexpr uint64_t kSectors = 128 * kMiB / kSector;
  const std::string piece = noise(kMiB + 1, 1);
  std::string right;
  while (right.size() < kSectors * kSector) right += piece;
  right.resize(kSectors * kSector);
  Sectors object(right);
  const std::string parity = must(make_parity(object, 2, 7));
  EXPECT_LT(parity.size(), right.size() * 22 / 1000);
  // 132 is the number of its stripes.
  for (const uint64_t distance : {kSectors / 16, uint64_t{132}}) {
    for (uint64_t each = 0; each < 16; ++each)
      object.spoil((5 + each * distance) * kSector, kSector);
    EXPECT_TRUE(mends(object, parity, right)) << distance;
    object.bytes = right;
  }
}

TEST(Parity, BeyondItsReachPatchesOnlyWhatItCanProve) {
  const Sectors sound(noise(600 * kSector, 1));
  const std::string parity = must(make_parity(sound, 2, 7));
  Sectors damaged = sound;
  damaged.spoil(0, 13 * kSector);
  const Patches patches = must(find_patches(damaged, parity, 7));
  EXPECT_FALSE(patches.complete);
  EXPECT_EQ(patches.size(), 8 * kSector);
  for (const auto& [offset, bytes] : patches.bytes)
    EXPECT_EQ(bytes, sound.bytes.substr(offset, kSector));
}

TEST(Parity, ThatIsDamagedOrAnothersGivesNoWrongByte) {
  const Sectors sound(noise(3 * kSector, 1));
  const std::string parity = must(make_parity(sound, 2, 7));
  Sectors damaged = sound;
  damaged.spoil(kSector, 1);
  EXPECT_EQ(error_code(find_patches(damaged, parity, 8)), kDamaged);
  size_t mended = 0;
  for (size_t at = 0; at < parity.size(); at += at < 64 ? 1 : 501) {
    std::string flipped = parity;
    flipped[at] ^= 1;
    for (const std::string& bad : {flipped, parity.substr(0, at)}) {
      const auto of_sound = find_patches(sound, bad, 7);
      EXPECT_TRUE(of_sound.failed_with(kDamaged) || of_sound->bytes.empty());
      const auto patches = find_patches(damaged, bad, 7);
      if (patches.failed_with(kDamaged) || !patches->complete) continue;
      EXPECT_EQ(must(patches->read(damaged, 0, SIZE_MAX)), sound.bytes);
      ++mended;
    }
  }
  EXPECT_GT(mended, 10U);
}

}  // namespace
}  // namespace packfs

#include "base/shared_map.h"

#include <gtest/gtest.h>

#include <map>

namespace packfs {
namespace {

TEST(SharedMap, TheNextUserFindsItsEntriesAndReusesTheRoomOfThoseErased) {
  constexpr uint64_t kEntries = 40'000;
  const Descriptor file = SharedMemory::create();
  std::map<uint64_t, uint64_t> expected, found;
  {
    SharedMap<uint64_t> first(Descriptor::copy_of(file.get()));
    for (uint64_t key = 0; key < kEntries; ++key) first.add(key, expected[key] = 3 * key);
    for (uint64_t key = 1; key < kEntries; key += 2) first.erase(key);
    ++first.add(0, 99);
  }
  const off_t bytes = lseek(file.get(), 0, SEEK_END);
  SharedMap<uint64_t> second(Descriptor::copy_of(file.get()));
  EXPECT_EQ(second.find(1), nullptr);
  for (uint64_t key = 1; key < kEntries; key += 2) expected[key] = second.add(key);
  second.for_each([&](uint64_t key, uint64_t value) { found[key] = value; });
  expected[0] = 1;
  EXPECT_EQ(found, expected);
  EXPECT_EQ(found[kEntries - 1], 0U);
  EXPECT_EQ(lseek(file.get(), 0, SEEK_END), bytes);
}

}  // namespace
}  // namespace packfs

#include "packer/engine/leaves/leaf_table.h"

#include "packer/upkeep/compact.h"
#include "tests/support/colliding_names.h"
#include "tests/support/counting_store.h"
#include "tests/support/test_store.h"

namespace packfs {
namespace {

// The leaves that it takes to look a name up, with nothing cached.
uint64_t reads_to_find(const TestStore& store, const std::string& name, bool exists) {
  CountingStore objects(store.volume->committed().store());
  const LeafTable table = leaves_through(objects, store);
  EXPECT_EQ(must(Tree(table).find_child(kRootIno, name)).has_value(), exists) << name;
  return objects.reads;
}

TEST(LookingUp, ReadsOneLeafAndAMissNone) {
  TestStore store;
  must(store.open());
  std::vector<std::string> names;
  while (names.size() < 200) {
    must(store.put(names.emplace_back(std::to_string(checksum(encode(names.size())))), "bytes"));
    if (names.size() % 50 == 0) must(store.volume->committer().seal());
  }
  ASSERT_EQ(store.files_in_leaves(), names.size());
  for (const std::string& name : names) {
    ASSERT_EQ(reads_to_find(store, name, true), 1U);
    ASSERT_EQ(reads_to_find(store, name + "x", false), 0U);
  }
  must(store.remove(names[0]));
  must(store.volume->committer().seal());
  EXPECT_EQ(reads_to_find(store, names[0], false), 0U);
}

TEST(LookingUp, TellsNamesWithOneFingerprintApart) {
  const auto [one, other] = names_with_one_fingerprint();
  TestStore store;
  must(store.open());
  Files files{{one, "one"}, {"a", "a"}, {"b", "b"}, {"c", "c"}};
  must(store.put(files));
  must(store.volume->committer().seal());
  EXPECT_EQ(reads_to_find(store, other, false), 1U);

  files.insert({{other, "other"}, {"d", "d"}, {"e", "e"}});
  for (const std::string& name : {other, std::string("d"), std::string("e")})
    must(store.put(name, files[name]));
  must(compact(*store.volume, {.full = true}, no_progress));
  EXPECT_EQ(store.files_in_leaves(), files.size() - 1);
  EXPECT_TRUE(store.holds(files));

  must(store.remove(one));
  files.erase(one);
  must(compact(*store.volume, {.full = true}, no_progress));
  EXPECT_EQ(store.files_in_leaves(), files.size());
  EXPECT_EQ(reads_to_find(store, one, false), 1U);
  EXPECT_TRUE(store.holds(files));
  EXPECT_TRUE(store.is_sound());
}

}  // namespace
}  // namespace packfs

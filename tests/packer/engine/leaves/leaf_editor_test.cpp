#include "packer/history/snapshots.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/compact.h"
#include "tests/support/tree_picture.h"

namespace packfs {
namespace {

struct EditInLeaf {
  std::string name;
  void (*apply)(TestStore& store, Ino directory, Ino file);
};

std::ostream& operator<<(std::ostream& out, const EditInLeaf& edit) { return out << edit.name; }

class FileInLeaf : public testing::TestWithParam<std::tuple<EditInLeaf, bool>> {};

TEST_P(FileInLeaf, ChangesWhileSnapshotsAndRepackingKeepEachState) {
  const auto& [edit, snapshot_first] = GetParam();
  TestStore store;
  must(store.open());
  const auto repack = [&] {
    must(clean(*store.volume, {}, no_progress));
    must(compact(*store.volume, {.full = true}, no_progress));
  };
  must(store.put(noise_files("d/", 8, 300)));
  must(store.volume->committer().seal());
  ASSERT_EQ(store.files_in_leaves(), 8U);
  std::map<CommitNumber, TreePicture> snapshots;
  if (snapshot_first)
    snapshots[must(create_snapshot(*store.volume, "before")).commit] = picture_of(store);

  const TreePicture before = picture_of(store);
  ++store.now.seconds;
  edit.apply(store, must(store.inode("d")).ino, must(store.inode("d/002")).ino);
  // The edit is only in the log so far, where leaves play no part.
  const TreePicture after = picture_of(store);
  ASSERT_NE(after, before);
  snapshots[must(create_snapshot(*store.volume, "after")).commit] = after;
  const auto expect_all = [&](std::string_view when) {
    EXPECT_EQ(picture_of(store), after) << when;
    for (const auto& [commit, picture] : snapshots)
      EXPECT_EQ(picture_at(store, commit), picture) << when;
    EXPECT_TRUE(store.is_sound()) << when;
    EXPECT_GE(store.files_in_leaves(), 6U) << when;
  };
  expect_all("sealed");
  repack();
  expect_all("repacked");
  store.power_cut(0);
  store.delete_folder("index");
  must(store.open());
  expect_all("opened again");
  if (snapshot_first) {
    must(delete_snapshot(*store.volume, "before"));
    snapshots.erase(snapshots.begin());
  }
  repack();
  expect_all("cleaned");
}

void rename_in_leaf(TestStore& store, Ino from, Ino to, const std::string& name,
                    change::Rename::Mode mode = {}) {
  must(store.volume->writer().apply(change::Rename{from, "002", to, name, mode}));
}

std::vector<EditInLeaf> edits_in_leaf() {
  return {{"rename", [](TestStore& store, Ino directory,
                        Ino) { rename_in_leaf(store, directory, directory, "new"); }},
          {"move", [](TestStore& store, Ino directory,
                      Ino) { rename_in_leaf(store, directory, kRootIno, "002"); }},
          {"replace", [](TestStore& store, Ino directory,
                         Ino) { rename_in_leaf(store, directory, directory, "006"); }},
          {"exchange",
           [](TestStore& store, Ino directory, Ino) {
             rename_in_leaf(store, directory, directory, "003", change::Rename::Mode::kExchange);
           }},
          {"link",
           [](TestStore& store, Ino, Ino file) {
             must(store.volume->writer().apply(change::HardLink{file, kRootIno, "link"}));
           }},
          {"overwrite", [](TestStore& store, Ino, Ino) { must(store.put("d/002", "anew")); }},
          {"patch", [](TestStore& store, Ino,
                       Ino file) { must(store.volume->writer().write(file, 100, "patch")); }},
          {"chmod",
           [](TestStore& store, Ino, Ino file) {
             must(store.volume->writer().apply(change::SetAttributes{.ino = file, .mode = 0600}));
           }},
          {"delete", [](TestStore& store, Ino, Ino) { must(store.remove("d/002")); }},
          {"recreate", [](TestStore& store, Ino, Ino) {
             must(store.remove("d/002"));
             must(store.put("d/002", "anew"));
           }}};
}

INSTANTIATE_TEST_SUITE_P(, FileInLeaf,
                         testing::Combine(testing::ValuesIn(edits_in_leaf()), testing::Bool()),
                         [](const auto& test) {
                           return std::get<0>(test.param).name +
                                  (std::get<1>(test.param) ? "_under_a_snapshot" : "");
                         });

}  // namespace
}  // namespace packfs

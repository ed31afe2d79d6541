#include "index/tree/tree_builder.h"

#include "index/tree/keys.h"
#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

class BuiltTree : public testing::Test {
 protected:
  BuiltTree() { make_root(*table, {}, 0, 0); }

  Ino directories(const std::string& path) {
    return *must(builder.make_directories(
        path,
        [&](Ino parent, const std::string& name,
            const auto& in_the_way) -> Result<std::optional<Inode>> {
          if (in_the_way) TRY(builder.remove(parent, name, *in_the_way));
          ++made;
          return std::optional(TRY(builder.create(parent, name, {.mode = S_IFDIR | 0755})));
        }));
  }
  Inode file(Ino parent, const std::string& name) {
    return must(builder.create(parent, name, {.mode = S_IFREG | 0644}));
  }
  // As no rule would allow.
  void forge(Ino directory, const Entry& entry) {
    table->put(keys::entry(directory, entry.cookie), stamp(0, encode_entry(entry)));
    table->put(keys::name(directory, entry.name), stamp(0, encode_name(entry)));
  }
  Status walk(Ino top) const {
    return Tree(*table).walk(top, "", [](auto&, Link, auto&) { return true; });
  }

  std::shared_ptr<Overlay> table = std::make_shared<Overlay>(table_of());
  TreeBuilder builder{*table, {}};
  int made = 0;
  size_t reads = 0;
  std::shared_ptr<const Table> counted = std::make_shared<WatchedTable>(table, [this] {
    ++reads;
    return Status();
  });
};

TEST_F(BuiltTree, OnlyTheMissingDirectoriesAreMade) {
  const Ino deep = directories("a/b/c");
  file(directories("a/bb"), "f");
  EXPECT_EQ(directories("a/b/c"), deep);
  EXPECT_EQ(made, 4);
  EXPECT_EQ(must(builder.find_directory("a/bb/f")), std::nullopt);
  const Ino below = directories("a/bb/f/g");
  EXPECT_EQ(must(Tree(*table).resolve("a/bb/f/g")).ino, below);
  EXPECT_EQ(must(builder.make_directories("x/y", [](auto&&...) { return std::optional<Inode>(); })),
            std::nullopt);
}

TEST_F(BuiltTree, TheBuilderSeesWhatItHasMadeRemovedAndMoved) {
  const Ino outer = directories("a");
  EXPECT_EQ(must(builder.find_directory("a/b")), std::nullopt);
  const Inode inner = must(builder.create(outer, "b", {.mode = S_IFDIR}));
  EXPECT_EQ(must(builder.find_directory("a/b")), inner.ino);
  ASSERT_OK(builder.apply(change::Rename{outer, "b", outer, "c"}));
  EXPECT_EQ(must(builder.find_directory("a/b")), std::nullopt);
  EXPECT_EQ(must(builder.find_directory("a/c")), inner.ino);
  ASSERT_OK(builder.remove(outer, "c", inner));
  EXPECT_EQ(must(builder.find_directory("a/c")), std::nullopt);
}

TEST_F(BuiltTree, AttributesBecomeExactlyTheModels) {
  const Inode first =
      must(builder.set_attributes(file(kRootIno, "f"), {.mode = 0600}, {{"user.old", "1"}}));
  const Xattrs xattrs{{"user.empty", ""}, {"user.new", "2"}};
  const Inode second = must(
      builder.set_attributes(first, {.mode = 04711, .uid = 5, .size = 9, .mtime = {7}}, xattrs));
  EXPECT_EQ(must(xattrs_of(Tree(*table), second)), xattrs);
  EXPECT_EQ(std::tuple(second.mode, second.uid, second.size, second.mtime.seconds),
            std::tuple(S_IFREG | 04711U, 5U, 9U, 7));
}

TEST_F(BuiltTree, APathIsSpelledOutUpToTheLimitAndNoFurther) {
  std::string path;
  while (path.size() + 256 < kMaxPathBytes) path = join_path(path, std::string(200, 'd'));
  const Ino parent = directories(path);
  const std::string fitting(kMaxPathBytes - path.size() - 1, 'f');
  const Link last = file(parent, fitting).link, over = file(parent, fitting + "g").link;
  const Ino deeper = directories(path + "/" + std::string(255, 'e') + "/x");
  PathFinder paths(*table);
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(error_code(paths.directory(deeper)), ENAMETOOLONG);
    EXPECT_EQ(must(paths.path(last)), join_path(path, fitting));
    EXPECT_EQ(error_code(paths.path(over)), ENAMETOOLONG);
  }
}

TEST_F(BuiltTree, TheNeighbourOfADeepPathCostsFewReads) {
  std::string path;
  for (int depth = 0; depth < 100; ++depth) path = join_path(path, "d");
  const Ino first = directories(path + "/1"), second = directories(path + "/2");
  const Ino wanted = file(second, "f").ino;
  PathFinder paths(*counted);
  Lookup lookup;
  ASSERT_OK(paths.directory(first));
  EXPECT_FALSE(must(lookup.find(Tree(*counted), path + "/1/f")));
  reads = 0;
  EXPECT_EQ(must(paths.directory(second)), path + "/2");
  EXPECT_EQ(must(lookup.find(Tree(*counted), path + "/2/f"))->ino, wanted);
  EXPECT_LT(reads, 10U);
}

TEST_F(BuiltTree, RemovingThousandsOfLinksCostsFewReadsForEach) {
  constexpr size_t kLinks = 2000;
  const Ino ino = file(kRootIno, "0").ino;
  for (size_t n = 1; n < kLinks; ++n)
    must(builder.apply(change::HardLink{ino, kRootIno, std::to_string(n)}));
  for (size_t n = 0; n < kLinks; ++n) {
    Overlay edits(counted);
    Change removal = change::Remove{kRootIno, std::to_string(n)};
    ASSERT_EQ(must(apply_change(edits, {}, removal)).links, kLinks - n - 1);
    table->absorb(std::move(edits));
  }
  EXPECT_LT(reads, 20 * kLinks);
}

TEST_F(BuiltTree, ACircleIsDamageToWhoeverWalksOrMovesInIt) {
  const Ino outer = directories("a"), inner = directories("a/b");
  directories("other");
  forge(inner, {1000, outer, "back"});
  EXPECT_EQ(error_code(walk(kRootIno)), kDamaged);
  EXPECT_EQ(error_code(builder.find("a/b/back/b")), kDamaged);

  Inode looped = must(Tree(*table).inode(outer));
  looped.link = {inner, 1000};
  table->put(keys::inode(outer), stamp(0, encode_inode(looped)));
  EXPECT_EQ(error_code(walk(outer)), kDamaged);
  EXPECT_FALSE(PathFinder(*table).directory(inner));
  EXPECT_EQ(error_code(builder.apply(change::Rename{kRootIno, "other", inner, "x"})), kDamaged);
}

}  // namespace
}  // namespace packfs

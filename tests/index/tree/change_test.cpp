#include "index/tree/change.h"

#include <linux/posix_acl.h>

#include <random>

#include "base/text.h"
#include "index/tree/acl.h"
#include "index/tree/keys.h"
#include "index/tree/path_finder.h"
#include "index/tree/tree.h"
#include "tests/support/expect.h"
#include "tests/support/tables.h"

namespace packfs {
namespace {

using namespace change;
using Names = std::vector<std::string>;

// An ACL with the permissions of `mode`, whose group bits are the mask, and all for one user.
std::string acl_with_user(uint32_t mode) {
  std::string xattr;
  const auto add = [&](uint64_t tag, uint64_t permissions) {
    put_fixed(xattr, tag, 2);
    put_fixed(xattr, permissions & 7, 2);
    put_fixed(xattr, 1000, 4);
  };
  put_fixed(xattr, 2, 4);
  add(ACL_USER_OBJ, mode >> 6);
  add(ACL_USER, 7);
  add(ACL_GROUP_OBJ, 4);
  add(ACL_MASK, mode >> 3);
  add(ACL_OTHER, mode);
  return xattr;
}

class TreeRules : public testing::Test {
 protected:
  TreeRules() { make_root(*table, {}, 0, 0); }

  Result<Inode> apply(Change change) {
    Overlay edits(table);
    Inode inode = TRY(apply_change(edits, {++seconds, 0}, change));
    table->absorb(std::move(edits));
    return inode;
  }
  int refusal(Change change) { return error_code(apply(std::move(change))); }

  Ino file(Ino parent, const std::string& name) {
    return must(apply(Create{parent, name, S_IFREG | 0666})).ino;
  }
  Ino directory(Ino parent, const std::string& name) {
    return must(apply(Create{parent, name, S_IFDIR | 0777})).ino;
  }
  Inode inode(Ino ino) const { return must(tree.inode(ino)); }

  Names names(Ino parent, Cookie after = 0) const {
    Names found;
    for (const Entry& entry : must(tree.list(parent, after, 100))) found.push_back(entry.name);
    return found;
  }
  Names paths(Ino ino) const {
    Names found;
    for (const Link link : must(tree.links(inode(ino)))) {
      found.push_back(must(PathFinder(*table).path(link)));
    }
    return found;
  }

  std::shared_ptr<Overlay> table = std::make_shared<Overlay>(table_of());
  Tree tree{*table};
  int64_t seconds = 0;
};

TEST_F(TreeRules, NamesAreAnyBytesButAFew) {
  const Ino folder = directory(kRootIno, "d");
  const Ino odd = file(folder, "\xff\n");
  EXPECT_EQ(must(tree.resolve("d/\xff\n")).ino, odd);
  EXPECT_EQ(refusal(Create{folder, "\xff\n", S_IFREG}), EEXIST);
  EXPECT_EQ(refusal(Create{odd, "x", S_IFREG}), ENOTDIR);
  EXPECT_EQ(refusal(Create{folder, std::string(255, 'x'), S_IFREG}), 0);
  EXPECT_EQ(refusal(Create{folder, std::string(256, 'x'), S_IFREG}), ENAMETOOLONG);
  EXPECT_EQ(refusal(Create{folder, ".packfs", S_IFREG}), 0);
  EXPECT_EQ(refusal(Create{kRootIno, ".packfs", S_IFREG}), EPERM);
  for (const std::string& name : Names{"", ".", "..", "a/b", {"a\0", 2}}) {
    EXPECT_EQ(refusal(Create{folder, name, S_IFREG}), EINVAL) << name;
  }
}

TEST_F(TreeRules, RemovalChecksTheKind) {
  const Ino folder = directory(kRootIno, "d");
  file(folder, "f");
  EXPECT_EQ(refusal(Remove{kRootIno, "d", false}), EISDIR);
  EXPECT_EQ(refusal(Remove{kRootIno, "d", true}), ENOTEMPTY);
  EXPECT_EQ(refusal(Remove{folder, "f", true}), ENOTDIR);
  ASSERT_OK(apply(Remove{folder, "f", false}));
  ASSERT_OK(apply(Remove{kRootIno, "d", true}));
  EXPECT_EQ(refusal(Create{folder, "late", S_IFREG}), ENOENT);
  EXPECT_EQ(inode(kRootIno).links, 2U);
}

TEST_F(TreeRules, RenameRefusesWhatPosixDoes) {
  const Ino outer = directory(kRootIno, "outer");
  const Ino inner = directory(outer, "inner");
  file(kRootIno, "f");
  EXPECT_EQ(refusal(Rename{kRootIno, "outer", inner, "x"}), EINVAL);
  EXPECT_EQ(refusal(Rename{outer, "inner", kRootIno, "outer", Rename::Mode::kExchange}), EINVAL);
  EXPECT_EQ(refusal(Rename{outer, "inner", kRootIno, "outer"}), ENOTEMPTY);
  EXPECT_EQ(refusal(Rename{outer, "inner", kRootIno, "f"}), ENOTDIR);
  EXPECT_EQ(refusal(Rename{kRootIno, "f", outer, "inner"}), EISDIR);
  EXPECT_EQ(refusal(Rename{kRootIno, "f", outer, "inner", Rename::Mode::kNoReplace}), EEXIST);
  EXPECT_EQ(refusal(Rename{kRootIno, "f", outer, "x", Rename::Mode::kExchange}), ENOENT);
  EXPECT_EQ(refusal(Rename{kRootIno, "x", outer, "x"}), ENOENT);
}

TEST_F(TreeRules, ExchangeMovesBothAndTheirParentsLinkCounts) {
  const Ino outer = directory(kRootIno, "outer");
  const Ino deep = file(directory(outer, "a"), "deep");
  const Ino plain = file(kRootIno, "b");
  ASSERT_OK(apply(Rename{outer, "a", kRootIno, "b", Rename::Mode::kExchange}));
  EXPECT_EQ(paths(deep), Names{"b/deep"});
  EXPECT_EQ(paths(plain), Names{"outer/a"});
  EXPECT_EQ(inode(outer).links, 2U);
  EXPECT_EQ(inode(kRootIno).links, 4U);
}

TEST_F(TreeRules, AListingUnderWaySeesEachEntryOnce) {
  for (const char* name : {"z", "y", "x", "w"}) file(kRootIno, name);
  const Cookie seen = must(tree.list(kRootIno, 0, 2)).back().cookie;
  const Ino replaced = must(tree.resolve("x")).ino;
  file(kRootIno, "temporary");
  ASSERT_OK(apply(Rename{kRootIno, "z", kRootIno, "renamed"}));
  ASSERT_OK(apply(Remove{kRootIno, "y"}));
  ASSERT_OK(apply(Rename{kRootIno, "temporary", kRootIno, "x"}));
  EXPECT_EQ(names(kRootIno, seen), (Names{"x", "w"}));
  EXPECT_EQ(must(tree.orphans()).back(), replaced);
}

TEST_F(TreeRules, HardLinksKnowTheirNames) {
  const Ino ino = file(kRootIno, "a");
  const Ino folder = directory(kRootIno, "d");
  ASSERT_OK(apply(HardLink{ino, kRootIno, "b"}));
  ASSERT_OK(apply(HardLink{ino, folder, "c"}));
  ASSERT_OK(apply(Rename{kRootIno, "a", kRootIno, "b"}));  // of one file: does nothing
  EXPECT_EQ(paths(ino), (Names{"a", "b", "d/c"}));
  ASSERT_OK(apply(Remove{kRootIno, "a"}));
  ASSERT_OK(apply(Rename{folder, "c", kRootIno, "e"}));
  EXPECT_EQ(paths(ino), (Names{"b", "e"}));
  EXPECT_EQ(inode(ino).links, 2U);
  EXPECT_EQ(must(tree.totals()).files, 1U);
  EXPECT_EQ(refusal(HardLink{folder, kRootIno, "again"}), EPERM);
}

TEST_F(TreeRules, AnOrphanIsUsableUntilReclaimedAndThenLeavesNothing) {
  const size_t empty_records = must(records_in(*table)).size();
  const Ino ino = file(kRootIno, "f");
  ASSERT_OK(apply(Write{ino, {100, 10, 5}}));
  ASSERT_OK(apply(SetXattr{ino, "user.a", "1"}));
  EXPECT_EQ(refusal(Reclaim{ino}), EBUSY);
  ASSERT_OK(apply(Remove{kRootIno, "f"}));
  EXPECT_EQ(must(apply(Write{ino, {200, 10, 6}})).size, 210U);
  EXPECT_EQ(must(tree.totals()).logical_bytes, 0U);
  EXPECT_EQ(refusal(HardLink{ino, kRootIno, "back"}), ENOENT);
  ASSERT_OK(apply(Reclaim{ino}));
  EXPECT_EQ(must(records_in(*table)).size(), empty_records);
  EXPECT_GT(file(kRootIno, "f"), ino);
}

TEST_F(TreeRules, ExtentsMatchAByteByByteModel) {
  using Sources = std::vector<std::pair<ContentId, uint64_t>>;  // of each byte
  const Ino ino = file(kRootIno, "f");
  std::mt19937_64 random(1);
  Sources model;
  for (ContentId content = kFirstContent; content < 2000; ++content) {
    const Extent change{random() % 60, 1 + random() % 20, random() % 4 == 0 ? 0 : content};
    if (random() % 8 == 0) {
      ASSERT_OK(apply(SetAttributes{.ino = ino, .size = change.offset}));
      model.resize(change.offset);
    } else {
      ASSERT_OK(apply(Write{ino, change}));
      if (change.content != kNoContent) model.resize(std::max(model.size(), change.end()));
      for (uint64_t at = change.offset; at < std::min(model.size(), change.end()); ++at) {
        model[at] = {change.content, change.content == kNoContent ? 0 : at - change.offset};
      }
    }
    Sources found(inode(ino).size);
    uint64_t allocated = 0;
    for (uint64_t from = 0; from < found.size(); from += 7) {
      for (const Extent& whole : must(tree.extents(inode(ino), from, from + 7))) {
        const Extent part = whole.clipped(from, from + 7);
        for (uint64_t i = 0; i < part.length; ++i) {
          found.at(part.offset + i) = {part.content, part.skip + i};
        }
        allocated += part.length;
      }
    }
    ASSERT_EQ(found, model) << content;
    ASSERT_EQ(inode(ino).allocated, allocated);
    ASSERT_EQ(must(tree.totals()).logical_bytes, model.size());
  }
  EXPECT_EQ(refusal(Write{ino, {kMaxFileBytes, 1, 5}}), EFBIG);
}

TEST_F(TreeRules, XattrsObeyTheirFlagsAndLimit) {
  const Ino ino = file(kRootIno, "f");
  EXPECT_EQ(refusal(SetXattr{ino, "user.a", "", SetXattr::Mode::kMustExist}), ENODATA);
  ASSERT_OK(apply(SetXattr{ino, "user.a", ""}));
  EXPECT_EQ(must(tree.xattr(inode(ino), "user.a")), "");
  EXPECT_EQ(refusal(SetXattr{ino, "user.a", "", SetXattr::Mode::kMustBeNew}), EEXIST);
  EXPECT_EQ(refusal(SetXattr{ino, "user.b", std::string(kMaxXattrBytes, 'x')}), ENOSPC);
  EXPECT_EQ(must(tree.xattr_names(inode(ino))), Names{"user.a"});
  EXPECT_EQ(must(apply(SetXattr{ino, "user.a"})).xattr_bytes, 0U);
}

TEST_F(TreeRules, AnAclAndTheModeStayInStep) {
  const Ino ino = file(kRootIno, "f");
  const std::string name(kAccessAcl);
  EXPECT_EQ(must(apply(SetXattr{ino, name, acl_with_user(0750)})).mode, S_IFREG | 0750U);
  ASSERT_OK(apply(SetAttributes{.ino = ino, .mode = 0604}));
  EXPECT_EQ(must(tree.xattr(inode(ino), name)), acl_with_user(0604));
  EXPECT_EQ(refusal(SetXattr{ino, name, acl_with_user(0750).substr(0, 30)}), EINVAL);
  EXPECT_EQ(refusal(SetXattr{ino, std::string(kDefaultAcl), acl_with_user(0750)}), EACCES);
}

TEST_F(TreeRules, ChildrenInheritTheGroupAndADefaultAclInPlaceOfTheUmask) {
  const Ino shared = must(apply(Create{kRootIno, "d", S_IFDIR | 02777, 0, 42, 022})).ino;
  EXPECT_EQ(inode(shared).mode, S_IFDIR | 02755U);
  ASSERT_OK(apply(SetXattr{shared, std::string(kDefaultAcl), acl_with_user(0770)}));
  const Inode child = must(apply(Create{shared, "f", S_IFREG | 0666, 0, 7, 077}));
  EXPECT_EQ(child.gid, 42U);
  EXPECT_EQ(child.mode, S_IFREG | 0660U);
  EXPECT_EQ(must(tree.xattr(child, kAccessAcl)), acl_with_user(0660));
  const Inode folder = inode(directory(shared, "sub"));
  EXPECT_EQ(folder.mode, S_IFDIR | 02770U);
  EXPECT_EQ(must(tree.xattr(folder, kDefaultAcl)), acl_with_user(0770));
}

TEST_F(TreeRules, TheInodesOfAListingAreThoseFoundOneByOne) {
  std::mt19937_64 random(1);
  const Ino elsewhere = directory(kRootIno, "elsewhere");
  for (int i = 0; i < 2000; ++i) {
    const std::string name = std::to_string(i);
    const uint64_t kind = random() % 16;
    const Ino made =
        kind == 0 ? directory(kRootIno, name) : file(kind == 1 ? elsewhere : kRootIno, name);
    if (kind == 0) file(made, "inside");
    if (kind == 2) must(apply(HardLink{made, kRootIno, name + " again"}));
    if (kind == 3) must(apply(Remove{kRootIno, name}));
    if (kind == 3) must(apply(Reclaim{made}));
    for (int count = 0; kind == 4 && count < i % 12; ++count) {
      must(apply(SetXattr{made, "user." + std::to_string(count), ""}));
    }
  }
  const std::vector<Entry> entries = must(tree.list(kRootIno, 0, SIZE_MAX));
  const std::vector<Inode> inodes = must(tree.children(kRootIno, entries));
  ASSERT_EQ(inodes.size(), entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    ASSERT_EQ(encode_inode(inodes[i]), encode_inode(inode(entries[i].ino))) << entries[i].name;
  }
}

TEST_F(TreeRules, WalkGoesInListingOrderAcrossPages) {
  Names made;
  for (int i = 512; i > 0; --i) {
    made.push_back(std::to_string(i));
    file(directory(kRootIno, made.back()), "f");
    made.push_back(made.back() + "/f");
  }
  Names walked;
  ASSERT_OK(tree.walk(kRootIno, "", [&](const std::string& path, Link, const Inode&) {
    walked.push_back(path);
    return true;
  }));
  EXPECT_EQ(walked, made);
}

}  // namespace
}  // namespace packfs

#include "packer/transfer/item_comparison.h"

#include <linux/limits.h>

#include "base/text.h"
#include "index/tree/acl.h"
#include "index/tree/change.h"
#include "index/tree/tree_builder.h"

namespace packfs {
namespace {

// The missing ones are all made in one commit.
constexpr size_t kMostLevels = 1024;

Status admit_xattrs(Item& item) {
  uint64_t bytes = 0;
  for (const auto& [name, value] : item.xattrs) {
    bytes += name.size() + 1 + value.size();
    if (name.empty() || name.size() > kMaxNameBytes || name.find('\0') != std::string::npos ||
        value.size() > XATTR_SIZE_MAX || bytes > kMaxXattrBytes) {
      return fail(EINVAL, "its xattr '{}' is more than Linux can hold", printable(name));
    }
  }
  if (const auto found = item.xattrs.find(std::string(kDefaultAcl)); found != item.xattrs.end()) {
    if (!S_ISDIR(item.mode) || !Acl::parse(found->second)) {
      return fail(EINVAL, "its default ACL is malformed");
    }
  }
  if (const auto found = item.xattrs.find(std::string(kAccessAcl)); found != item.xattrs.end()) {
    auto acl = Acl::parse(found->second);
    if (!acl) return fail(EINVAL, "its ACL is malformed");
    acl->set_permissions(item.mode);
    found->second = acl->serialize();
    if (acl->is_minimal()) item.xattrs.erase(found);
  }
  return {};
}

}  // namespace

Status admit(Item& item, const std::string& into) {
  if (!item.problem.empty()) return fail(EINVAL, "{}", item.problem);
  item.path = join_path(into, item.path);
  if (item.link_to) item.link_to = join_path(into, *item.link_to);
  if (is_within(item.path, kReservedName)) {
    return fail(EINVAL, "'{}' is reserved at the top; use --into", kReservedName);
  }
  const std::vector<std::string_view> names = split(item.path, '/');
  if (names.size() > kMostLevels)
    return fail(EINVAL, "it is over {} directories deep", kMostLevels);
  if (item.path.size() > kMaxPathBytes)
    return fail(EINVAL, "its path is over {} bytes", kMaxPathBytes);
  for (const std::string_view name : names) {
    if (name.size() > kMaxNameBytes) return fail(EINVAL, "a name is over {} bytes", kMaxNameBytes);
  }
  if (item.path == into && !S_ISDIR(item.mode)) return fail(EINVAL, "it has no name");
  if (item.link_to) return {};
  const uint32_t type = item.mode & S_IFMT;
  if (type != S_IFREG && type != S_IFDIR && type != S_IFLNK && type != S_IFIFO && type != S_IFCHR &&
      type != S_IFBLK && type != S_IFSOCK) {
    return fail(EINVAL, "it is of no known type");
  }
  item.mode &= S_IFMT | ALLPERMS;
  if (type == S_IFLNK && (item.target.empty() || item.target.size() >= PATH_MAX ||
                          item.target.find('\0') != std::string::npos)) {
    return fail(EINVAL, "its target is empty or more than Linux can hold");
  }
  if (item.size > kMaxFileBytes) return fail(EFBIG);
  return admit_xattrs(item);
}

Inode model_of(const Item& item) {
  return {.mode = item.mode,
          .uid = item.uid,
          .gid = item.gid,
          .size = item.size,
          .device = item.device,
          .atime = item.atime,
          .mtime = item.mtime,
          .target = item.target};
}

bool seems_same_file(const Item& item, const Inode& inode) {
  return (item.mode & S_IFMT) == (inode.mode & S_IFMT) && item.mtime == inode.mtime &&
         item.target == inode.target && item.device == inode.device &&
         (!inode.is_file() || item.size == inode.size);
}

Result<std::string_view> differing_attribute(const Tree& tree, const Item& item,
                                             const Inode& inode) {
  if (item.mode != inode.mode) return "mode";
  if (item.uid != inode.uid || item.gid != inode.gid) return "owner";
  return TRY(xattrs_of(tree, inode)) == item.xattrs ? "" : "xattrs";
}

}  // namespace packfs

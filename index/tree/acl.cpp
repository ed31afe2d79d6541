#include "index/tree/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>

#include "base/coding.h"

namespace packfs {

Result<Acl> Acl::parse(std::string_view xattr) {
  Decoder in(xattr);
  if (in.fixed(4) != POSIX_ACL_XATTR_VERSION) in.reject();
  Acl acl;
  while (!in.rest().empty()) acl.entries_.push_back({in.fixed(2), in.fixed(2), in.fixed(4)});
  const bool complete =
      acl.count(ACL_USER_OBJ) == 1 && acl.count(ACL_GROUP_OBJ) == 1 && acl.count(ACL_OTHER) == 1;
  if (!in.ok() || !complete || (!acl.is_minimal() && acl.count(ACL_MASK) != 1)) {
    return fail(EINVAL, "the ACL is malformed");
  }
  return acl;
}

std::string Acl::serialize() const {
  std::string xattr;
  put_fixed(xattr, POSIX_ACL_XATTR_VERSION, 4);
  for (const AclEntry& entry : entries_) {
    put_fixed(xattr, entry.tag, 2);
    put_fixed(xattr, entry.permissions, 2);
    put_fixed(xattr, entry.id, 4);
  }
  return xattr;
}

uint32_t Acl::permissions() const {
  uint32_t mode = 0;
  for (const AclEntry& entry : entries_) {
    const int shift = mode_shift(entry);
    if (shift >= 0) mode |= static_cast<uint32_t>(entry.permissions & 7) << shift;
  }
  return mode;
}

void Acl::set_permissions(uint32_t mode) {
  for (AclEntry& entry : entries_) {
    const int shift = mode_shift(entry);
    if (shift >= 0) entry.permissions = mode >> shift & 7;
  }
}

int Acl::mode_shift(const AclEntry& entry) const {
  if (entry.tag == ACL_USER_OBJ) return 6;
  if (entry.tag == (is_minimal() ? ACL_GROUP_OBJ : ACL_MASK)) return 3;
  return entry.tag == ACL_OTHER ? 0 : -1;
}

size_t Acl::count(uint64_t tag) const {
  return static_cast<size_t>(std::ranges::count(entries_, tag, &AclEntry::tag));
}

}  // namespace packfs

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace packfs {

inline constexpr std::string_view kAccessAcl = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

// A POSIX ACL in the form of Linux's xattrs. The kernel enforces it; we keep it and the mode's
// permission bits in step.
class Acl {
 public:
  // Fails with EINVAL.
  static Result<Acl> parse(std::string_view xattr);
  std::string serialize() const;

  // Whether the mode alone says as much.
  bool is_minimal() const { return entries_.size() == 3; }
  uint32_t permissions() const;
  void set_permissions(uint32_t mode);

 private:
  struct AclEntry {
    uint64_t tag, permissions, id;
  };

  // Where the entry's bits stand in a mode; -1 if they do not.
  int mode_shift(const AclEntry& entry) const;
  size_t count(uint64_t tag) const;

  std::vector<AclEntry> entries_;
};

}  // namespace packfs

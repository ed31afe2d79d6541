#pragma once

// What the users of libarchive share.

#include <archive.h>
#include <archive_entry.h>
#include <linux/posix_acl.h>

#include <array>
#include <clocale>
#include <string>

namespace packfs {

// libarchive converts names to and from the thread's locale. This sets it for a while.
class NameLocale {
 public:
  explicit NameLocale(bool utf8) {
    static const locale_t plain = ::newlocale(LC_CTYPE_MASK, "C", nullptr);
    static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = ::uselocale(utf8 ? unicode : plain);
  }
  NameLocale(const NameLocale&) = delete;
  ~NameLocale() { ::uselocale(before_); }

 private:
  locale_t before_;
};

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

// Linux and libarchive agree on the permission bits of an ACL's entries, but not on their tags.
struct AclTag {
  uint64_t in_xattr;
  int in_archive;
};
inline constexpr std::array<AclTag, 6> kAclTags{{{ACL_USER_OBJ, ARCHIVE_ENTRY_ACL_USER_OBJ},
                                                 {ACL_USER, ARCHIVE_ENTRY_ACL_USER},
                                                 {ACL_GROUP_OBJ, ARCHIVE_ENTRY_ACL_GROUP_OBJ},
                                                 {ACL_GROUP, ARCHIVE_ENTRY_ACL_GROUP},
                                                 {ACL_MASK, ARCHIVE_ENTRY_ACL_MASK},
                                                 {ACL_OTHER, ARCHIVE_ENTRY_ACL_OTHER}}};

}  // namespace packfs

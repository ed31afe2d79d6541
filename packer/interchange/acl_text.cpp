#include "packer/interchange/acl_text.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <array>

#include "base/coding.h"
#include "base/text.h"

namespace packfs {
namespace {

struct AclTag {
  std::string_view word;
  uint64_t plain, named;
};
constexpr std::array<AclTag, 4> kAclTags{{{"user", ACL_USER_OBJ, ACL_USER},
                                          {"group", ACL_GROUP_OBJ, ACL_GROUP},
                                          {"mask", ACL_MASK, 0},
                                          {"other", ACL_OTHER, 0}}};
constexpr std::string_view kRightLetters = "xwr";  // from the lowest bit

std::string_view take_acl_field(std::string_view& entry) {
  const std::string_view field = entry.substr(0, entry.find(':'));
  entry.remove_prefix(std::min(field.size() + 1, entry.size()));
  return trim(field);
}

}  // namespace

std::string acl_to_text(std::string_view xattr) {
  std::string text;
  Decoder in(xattr);
  in.fixed(4);
  while (in.ok() && !in.rest().empty()) {
    const uint64_t number = in.fixed(2), rights = in.fixed(2), id = in.fixed(4);
    for (const AclTag& tag : kAclTags) {
      if (number != tag.plain && number != tag.named) continue;
      text += fmt::format("{}{}:{}:", text.empty() ? "" : ",", tag.word,
                          number == tag.named ? std::to_string(id) : "");
      for (const int bit : {2, 1, 0}) text += (rights >> bit & 1) != 0 ? kRightLetters[bit] : '-';
    }
  }
  return text;
}

Result<std::string> acl_from_text(std::string_view text, Accounts& accounts, std::string& unknown) {
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> sorted;
  for (const std::string_view line : split(text, '\n')) {
    for (std::string_view entry : split(trim(line.substr(0, line.find('#'))), ',')) {
      if (entry.starts_with("default:")) take_acl_field(entry);
      const std::string_view word = take_acl_field(entry);
      const std::string name(entry.find(':') == entry.npos ? "" : take_acl_field(entry));
      const std::string_view letters = take_acl_field(entry);
      const auto* tag = std::ranges::find_if(
          kAclTags, [&](const AclTag& each) { return each.word.starts_with(word); });
      if (word.empty() || tag == kAclTags.end() || (!name.empty() && tag->named == 0) ||
          letters.find_first_not_of("rwx-") != letters.npos) {
        return fail(EINVAL, "its ACL is malformed");
      }
      std::optional<uint32_t> id = UINT32_MAX;
      // star and bsdtar add the number after the rights.
      if (const auto number = parse_number(entry);
          number && *number < UINT32_MAX && !name.empty()) {
        id = static_cast<uint32_t>(*number);
      } else if (!name.empty()) {
        id = tag->named == ACL_USER ? accounts.user(name) : accounts.group(name);
      }
      if (!id) {
        unknown = name;
        continue;
      }
      uint64_t& rights = sorted[{name.empty() ? tag->plain : tag->named, *id}];
      for (const char letter : letters)
        rights |= letter == '-' ? 0 : 1 << kRightLetters.find(letter);
    }
  }
  std::string xattr;
  put_fixed(xattr, POSIX_ACL_XATTR_VERSION, 4);
  for (const auto& [who, rights] : sorted) {
    put_fixed(xattr, who.first, 2);
    put_fixed(xattr, rights, 2);
    put_fixed(xattr, who.second, 4);
  }
  return xattr;
}

}  // namespace packfs

#include "packer/interchange/accounts.h"

#include <grp.h>
#include <pwd.h>

#include <climits>

#include "base/text.h"

namespace packfs {
namespace {

constexpr size_t kRemembered = 4096;

struct Account {
  std::string name;
  uint32_t number;
};

Account account_of(const passwd& entry) { return {entry.pw_name, entry.pw_uid}; }
Account account_of(const group& entry) { return {entry.gr_name, entry.gr_gid}; }

template <class Key, class Record>
std::optional<Account> look_up(int (*get)(Key, Record*, char*, size_t, Record**), Key key) {
  std::string buffer(256 * kKiB, '\0');
  Record entry{};
  Record* found = nullptr;
  get(key, &entry, buffer.data(), buffer.size(), &found);
  return found == nullptr ? std::nullopt : std::optional(account_of(entry));
}

}  // namespace

std::optional<uint32_t> Accounts::number_of(const std::string& name, bool is_group) {
  if (name.size() > LOGIN_NAME_MAX) return std::nullopt;
  if (numbers_.size() == kRemembered) numbers_.clear();
  const auto [known, is_new] = numbers_.try_emplace({name, is_group});
  if (!is_new) return known->second;
  if (const auto found =
          is_group ? look_up(::getgrnam_r, name.c_str()) : look_up(::getpwnam_r, name.c_str())) {
    known->second = found->number;
  } else if (const auto number = parse_number(name); number && *number < UINT32_MAX) {
    known->second = static_cast<uint32_t>(*number);
  }
  return known->second;
}

std::string Accounts::name_of(uint32_t number, bool is_group) {
  if (names_.size() == kRemembered) names_.clear();
  const auto [known, is_new] = names_.try_emplace({number, is_group});
  if (!is_new) return known->second;
  const auto found = is_group ? look_up(::getgrgid_r, number) : look_up(::getpwuid_r, number);
  return known->second = found ? found->name : std::to_string(number);
}

}  // namespace packfs

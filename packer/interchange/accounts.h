#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace packfs {

// This system's users and groups, for formats that know them by name. It remembers some.
// An account that has no name goes by its number.
class Accounts {
 public:
  std::optional<uint32_t> user(const std::string& name) { return number_of(name, false); }
  std::optional<uint32_t> group(const std::string& name) { return number_of(name, true); }
  std::string user_name(uint32_t uid) { return name_of(uid, false); }
  std::string group_name(uint32_t gid) { return name_of(gid, true); }

 private:
  std::optional<uint32_t> number_of(const std::string& name, bool is_group);
  std::string name_of(uint32_t number, bool is_group);

  std::map<std::pair<std::string, bool>, std::optional<uint32_t>> numbers_;
  std::map<std::pair<uint32_t, bool>, std::string> names_;
};

}  // namespace packfs

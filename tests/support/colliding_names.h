#pragma once

#include <unordered_map>

#include "packer/engine/leaves/name_table.h"

namespace packfs {

inline std::pair<std::string, std::string> names_with_one_fingerprint() {
  std::unordered_map<uint32_t, std::string> names;
  for (uint64_t number = 0;; ++number) {
    std::string name = std::to_string(number);
    const auto [first, added] = names.try_emplace(fingerprint_of(name), name);
    if (!added) return {first->second, std::move(name)};
  }
}

}  // namespace packfs

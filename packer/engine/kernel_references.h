#pragma once

#include <array>
#include <unordered_map>

#include "index/tree/records.h"

namespace packfs {

// How often the kernel holds each inode. It can hold millions, mostly with neighbouring numbers,
// so the counts are kept in pages. Not thread-safe.
class KernelReferences {
 public:
  void add(Ino ino);
  void remove(Ino ino, uint64_t count);
  bool contains(Ino ino) const;
  std::vector<Ino> all() const;

 private:
  static constexpr size_t kPageInodes = 32;
  // A count that reaches this stays, which only delays reclaiming until the next mount.
  static constexpr uint32_t kSaturated = UINT32_MAX;
  using Page = std::array<uint32_t, kPageInodes>;

  std::unordered_map<uint64_t, Page> pages_;
};

}  // namespace packfs

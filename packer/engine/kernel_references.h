#pragma once

#include <array>
#include <mutex>
#include <set>
#include <vector>

#include "base/shared_map.h"
#include "index/tree/records.h"

namespace packfs {

// How often the kernel refers to each inode. One that it refers to outlives its last name, as an
// orphan. There can be millions, mostly with neighbouring numbers, so the counts are kept in pages.
// Thread-safe.
class KernelReferences {
 public:
  // Goes on with the counts in that shared memory, before any is made here.
  void keep_in(Descriptor memory);

  void hold(Ino ino);
  // Returns whether that lets go of an orphan, which is now to be reclaimed.
  bool release(Ino ino, uint64_t count);
  void release_all();
  // Whether an orphan is held. If it is, its last release will say so.
  bool keeps(Ino orphan);
  // For an orphan that has got a name.
  void adopt(Ino orphan);
  std::vector<Ino> all() const;

 private:
  static constexpr size_t kPageInodes = 32;
  // A count that reaches this stays, which only delays reclaiming until the next mount.
  static constexpr uint32_t kSaturated = UINT32_MAX;
  using Page = std::array<uint32_t, kPageInodes>;

  mutable std::mutex mutex_;
  SharedMap<Page> pages_;
  std::set<Ino> orphans_;
};

}  // namespace packfs

#include "packer/engine/kernel_references.h"

#include <algorithm>

namespace packfs {

void KernelReferences::add(Ino ino) {
  uint32_t& held = pages_[ino / kPageInodes][ino % kPageInodes];
  if (held != kSaturated) ++held;
}

void KernelReferences::remove(Ino ino, uint64_t count) {
  const auto page = pages_.find(ino / kPageInodes);
  if (page == pages_.end()) return;
  uint32_t& held = page->second[ino % kPageInodes];
  if (held != kSaturated) held -= static_cast<uint32_t>(std::min<uint64_t>(held, count));
  if (page->second == Page{}) pages_.erase(page);
}

bool KernelReferences::contains(Ino ino) const {
  const auto page = pages_.find(ino / kPageInodes);
  return page != pages_.end() && page->second[ino % kPageInodes] > 0;
}

std::vector<Ino> KernelReferences::all() const {
  std::vector<Ino> held;
  for (const auto& [number, page] : pages_) {
    for (size_t index = 0; index < kPageInodes; ++index) {
      if (page[index] > 0) held.push_back(number * kPageInodes + index);
    }
  }
  return held;
}

}  // namespace packfs

#include "packer/engine/kernel_references.h"

#include <algorithm>

namespace packfs {

void KernelReferences::keep_in(Descriptor memory) {
  const std::lock_guard lock(mutex_);
  pages_ = SharedMap<Page>(std::move(memory));
}

void KernelReferences::hold(Ino ino) {
  const std::lock_guard lock(mutex_);
  uint32_t& held = pages_.add(ino / kPageInodes)[ino % kPageInodes];
  if (held != kSaturated) ++held;
}

bool KernelReferences::release(Ino ino, uint64_t count) {
  const std::lock_guard lock(mutex_);
  Page* page = pages_.find(ino / kPageInodes);
  if (page == nullptr) return false;
  uint32_t& held = (*page)[ino % kPageInodes];
  if (held != kSaturated) held -= static_cast<uint32_t>(std::min<uint64_t>(held, count));
  if (held > 0) return false;
  if (*page == Page{}) pages_.erase(ino / kPageInodes);
  return orphans_.erase(ino) > 0;
}

void KernelReferences::release_all() {
  const std::lock_guard lock(mutex_);
  pages_ = SharedMap<Page>();
  orphans_.clear();
}

bool KernelReferences::keeps(Ino orphan) {
  const std::lock_guard lock(mutex_);
  const Page* page = pages_.find(orphan / kPageInodes);
  if (page == nullptr || (*page)[orphan % kPageInodes] == 0) return false;
  orphans_.insert(orphan);
  return true;
}

void KernelReferences::adopt(Ino orphan) {
  const std::lock_guard lock(mutex_);
  orphans_.erase(orphan);
}

std::vector<Ino> KernelReferences::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Ino> held;
  pages_.for_each([&](uint64_t number, const Page& page) {
    for (size_t index = 0; index < kPageInodes; ++index) {
      if (page[index] > 0) held.push_back(number * kPageInodes + index);
    }
  });
  return held;
}

}  // namespace packfs

#include "fusefs/keeper/request_slots.h"

#include <sys/mman.h>

#include <algorithm>

namespace packfs {
namespace {

constexpr size_t kSlotBytes = kMostWriteBytes + 64 * kKiB;
static_assert(sizeof(RequestSlot) <= kSlotBytes);

}  // namespace

void RequestSlot::clear() {
  constexpr size_t kPageBytes = 4096;
  const size_t length = std::exchange(header().len, 0);
  // The compiler must not move the rest before that, since a kill may come between.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  earlier_workers = 0;
  refusal.store(0, std::memory_order_relaxed);
  used_up.store(false, std::memory_order_relaxed);
  trace.begun.store(false, std::memory_order_relaxed);
  // A kill can stop the kernel's copy at a page that is swapped out or being moved. It then fails
  // the request, and what the next worker finds of it must not be another file's bytes.
  if (length > kPageBytes) std::fill(&bytes[kPageBytes], bytes.data() + length, '\0');
}

RequestSlots::RequestSlots(Descriptor memory) : memory_(kSlotBytes, std::move(memory)) {
  for (size_t index = 0; index < memory_.blocks(); ++index) {
    auto* slot = static_cast<RequestSlot*>(memory_.block(index));
    if (slot->header().len == 0) {
      free_.push_back(slot);
    } else if (slot->header().opcode == FUSE_INIT) {
      greeting_ = slot;
    } else {
      inherited_.push_back(slot);
    }
  }
}

void RequestSlots::recover(uint64_t log_end) {
  for (RequestSlot* slot : inherited_) {
    slot->locked = false;
    ++slot->earlier_workers;
    if (slot->trace.position >= log_end) slot->trace.begun = false;
  }
  for (RequestSlot* slot : free_) {
    slot->locked = false;
    slot->clear();  // which a kill may have cut short
  }
}

RequestSlot& RequestSlots::take() {
  const std::lock_guard lock(mutex_);
  std::vector<RequestSlot*>& some = inherited_.empty() ? free_ : inherited_;
  if (some.empty()) some.push_back(static_cast<RequestSlot*>(memory_.block(memory_.blocks())));
  RequestSlot* slot = some.back();
  some.pop_back();
  // See RequestSlot::clear. A user's limit may refuse it.
  if (!slot->locked) slot->locked = mlock(slot, kSlotBytes) == 0;
  return *slot;
}

void RequestSlots::give_back(RequestSlot& empty) {
  const std::lock_guard lock(mutex_);
  free_.push_back(&empty);
}

}  // namespace packfs

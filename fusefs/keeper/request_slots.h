#pragma once

#include <linux/fuse.h>

#include <array>
#include <mutex>

#include "base/shared_memory.h"
#include "packer/engine/tree_writer.h"

namespace packfs {

inline constexpr size_t kMostWriteBytes = size_t{1} << 20;

// A request from the kernel, and how far it has got.
struct RequestSlot {
  uint32_t earlier_workers;   // that have died with it
  std::atomic<int> refusal;   // the errno, from just before it is answered so
  std::atomic<bool> used_up;  // for a request that must not be carried out twice and logs nothing
  bool locked;                // against swapping, by this worker
  ChangeTrace trace;
  alignas(4096) std::array<char, kMostWriteBytes + 4096> bytes;

  // Its `len` is 0 if there is no request.
  fuse_in_header& header() { return *reinterpret_cast<fuse_in_header*>(bytes.data()); }
  // Once the request has been answered.
  void clear();
};

// Requests are read straight into shared memory, so the next worker finds those that were taken and
// not answered. It may also find some that were. Thread-safe.
class RequestSlots {
 public:
  explicit RequestSlots(Descriptor memory = Descriptor());

  // The kernel's greeting, which keeps its slot for good. Null if it has not come yet.
  RequestSlot* greeting() const { return greeting_; }
  // What earlier workers have left, but for that.
  const std::vector<RequestSlot*>& inherited() const { return inherited_; }
  // Settles which of their changes have taken effect, as ChangeTrace says.
  void recover(uint64_t log_end);

  // An inherited request, while there is one, or else an empty slot.
  RequestSlot& take();
  void give_back(RequestSlot& empty);

 private:
  std::mutex mutex_;
  SharedMemory memory_;
  RequestSlot* greeting_ = nullptr;
  std::vector<RequestSlot*> inherited_, free_;
};

}  // namespace packfs

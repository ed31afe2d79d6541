#include "base/shared_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace packfs {

Descriptor SharedMemory::create() { return Descriptor(memfd_create("packfs", MFD_CLOEXEC)); }

SharedMemory::SharedMemory(size_t block_bytes, Descriptor file)
    : block_bytes_(block_bytes),
      file_(std::move(file)),
      blocks_(file_ ? std::max<off_t>(0, lseek(file_.get(), 0, SEEK_END)) / block_bytes : 0) {}

void* SharedMemory::block(size_t index) {
  if (!file_) file_ = create();
  if (index >= blocks_.size()) {
    if (ftruncate(file_.get(), static_cast<off_t>((index + 1) * block_bytes_)) != 0)
      throw std::bad_alloc();
    blocks_.resize(index + 1);
  }
  if (!blocks_[index]) {
    void* start = mmap(nullptr, block_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                       file_.get(), static_cast<off_t>(index * block_bytes_));
    if (start == MAP_FAILED) throw std::bad_alloc();
    blocks_[index] = {start, {block_bytes_}};
  }
  return blocks_[index].get();
}

void SharedMemory::clear() {
  if (file_ && ftruncate(file_.get(), 0) == 0) blocks_.clear();
}

void SharedMemory::Unmap::operator()(void* start) const { munmap(start, bytes); }

}  // namespace packfs

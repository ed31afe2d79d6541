#pragma once

#include <linux/fuse.h>

#include <string>
#include <string_view>

namespace packfs {

// Notifications that make the kernel forget something, one after the other as it reads them.
class Notices {
 public:
  // No more is added once this is so, or they would not fit in a message to the keeper.
  bool is_full() const { return bytes_.size() >= size_t{32} << 10; }
  const std::string& bytes() const { return bytes_; }

  Notices& entry(uint64_t directory, std::string_view name);
  // An inode's attributes, and a range of its pages: with no length, all.
  Notices& inode(uint64_t node, uint64_t offset = 0, uint64_t length = 0);

  // Each may wait for a request. One fails if the kernel has nothing to forget, which is no matter.
  static void deliver(int device, std::string_view bytes);

 private:
  Notices& add(fuse_notify_code code, const auto& fields, std::string_view rest);

  std::string bytes_;
};

}  // namespace packfs

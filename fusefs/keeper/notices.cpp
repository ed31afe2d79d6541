#include "fusefs/keeper/notices.h"

#include <unistd.h>

#include <cstring>
#include <tuple>

namespace packfs {

Notices& Notices::add(fuse_notify_code code, const auto& fields, std::string_view rest) {
  const fuse_out_header header{static_cast<uint32_t>(sizeof header + sizeof fields + rest.size()),
                               code};
  bytes_.append(reinterpret_cast<const char*>(&header), sizeof header);
  bytes_.append(reinterpret_cast<const char*>(&fields), sizeof fields).append(rest);
  return *this;
}

Notices& Notices::entry(uint64_t directory, std::string_view name) {
  return add(FUSE_NOTIFY_INVAL_ENTRY,
             fuse_notify_inval_entry_out{directory, static_cast<uint32_t>(name.size())},
             std::string(name) + '\0');
}

Notices& Notices::inode(uint64_t node, uint64_t offset, uint64_t length) {
  return add(
      FUSE_NOTIFY_INVAL_INODE,
      fuse_notify_inval_inode_out{node, static_cast<int64_t>(offset), static_cast<int64_t>(length)},
      {});
}

void Notices::deliver(int device, std::string_view bytes) {
  for (fuse_out_header header{}; !bytes.empty(); bytes.remove_prefix(header.len)) {
    std::memcpy(&header, bytes.data(), sizeof header);
    std::ignore = write(device, bytes.data(), header.len);
  }
}

}  // namespace packfs

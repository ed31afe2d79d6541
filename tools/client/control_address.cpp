#include "tools/client/control_address.h"

#include <fcntl.h>

#include "packer/engine/storage/store_directory.h"

namespace packfs {

Descriptor open_store_directory(const std::string& path) {
  return Descriptor(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

Descriptor new_socket() { return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

// By way of the open directory, as a socket's path holds only 107 bytes.
sockaddr_un address_in(const Descriptor& directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", directory.get(), StoreDirectory::kControlSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

sockaddr_un feed_address(const std::string& store) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("packfs-feed-{:016x}", checksum(store))
      .copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return address;
}

}  // namespace packfs

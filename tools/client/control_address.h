#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "base/descriptor.h"

namespace packfs {

// Where the sockets of a store's daemon are. One lies in the store's directory. The other is
// abstract, for the feed's group, who cannot enter that directory.

Descriptor open_store_directory(const std::string& path);
Descriptor new_socket();
// `directory` must stay open while the address is used.
sockaddr_un address_in(const Descriptor& directory);
sockaddr_un feed_address(const std::string& store);

}  // namespace packfs

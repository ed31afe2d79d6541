#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace packfs {

// Who is at the other end of a Unix socket, as the kernel tells it.
struct Peer {
  uid_t uid = 0;
  std::vector<gid_t> groups;

  // Takes a name or a number.
  bool is_in_group(const std::string& group) const;
};

std::optional<Peer> peer_of(int socket);

}  // namespace packfs

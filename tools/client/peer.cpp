#include "tools/client/peer.h"

#include <grp.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "base/text.h"

namespace packfs {

bool Peer::is_in_group(const std::string& group) const {
  if (group.empty()) return false;
  struct group entry {};
  struct group* found = nullptr;
  std::string buffer(kMiB, '\0');
  getgrnam_r(group.c_str(), &entry, buffer.data(), buffer.size(), &found);
  const Result<uint64_t> id =
      found != nullptr ? Result<uint64_t>(found->gr_gid) : parse_number(group);
  return id && std::ranges::count(groups, *id) > 0;
}

std::optional<Peer> peer_of(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return std::nullopt;
  Peer peer{credentials.uid, std::vector<gid_t>(NGROUPS_MAX)};
  size = NGROUPS_MAX * sizeof(gid_t);
  if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &size) != 0) size = 0;
  peer.groups.resize(size / sizeof(gid_t));
  peer.groups.push_back(credentials.gid);
  return peer;
}

}  // namespace packfs

#include "fusefs/keeper/channel.h"

#include <sys/socket.h>

#include <array>

namespace packfs {
namespace {

struct Packet {
  explicit Packet(std::string& bytes) : data{bytes.data(), bytes.size()} {}

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size()};
};

}  // namespace

Result<std::pair<Descriptor, Descriptor>> make_channel() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("connect", "the keeper and its worker");
  return std::pair(Descriptor(ends[0]), Descriptor(ends[1]));
}

bool send_to(int channel, const KeeperMessage& message, int attach) {
  std::string bytes = encode(message);
  Packet packet(bytes);
  cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  *rights = {CMSG_LEN(sizeof attach), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &attach, sizeof attach);
  if (attach < 0) packet.header.msg_controllen = 0;
  return TEMP_FAILURE_RETRY(sendmsg(channel, &packet.header, MSG_NOSIGNAL)) > 0;
}

std::optional<KeeperMessage> receive_from(int channel) {
  const ssize_t size = TEMP_FAILURE_RETRY(recv(channel, nullptr, 0, MSG_PEEK | MSG_TRUNC));
  if (size <= 0) return std::nullopt;
  std::string bytes(size, '\0');
  Packet packet(bytes);
  if (TEMP_FAILURE_RETRY(recvmsg(channel, &packet.header, MSG_CMSG_CLOEXEC)) != size)
    return std::nullopt;
  int attached = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header))
    std::memcpy(&attached, CMSG_DATA(rights), sizeof attached);
  KeeperMessage message{.attached = Descriptor(attached)};
  Decoder in(bytes);
  decode_from(in, message);
  return in.finished() ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace packfs

#include "tools/client/control_messages.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/coding.h"

namespace packfs::control {
namespace {

constexpr size_t kMessageHeadBytes = 5;

bool receive_all(int socket, std::string& bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket, &bytes[done], bytes.size() - done, 0));
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{nullptr, 0, &data, 1, control.data(), control.size()};
};

}  // namespace

bool send_message(int socket, Kind kind, std::string_view body) {
  std::string message(1, static_cast<char>(kind));
  put_fixed(message, body.size(), 4);
  message += body;
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

std::optional<Message> receive_message(int socket, uint64_t most_bytes) {
  std::string head(kMessageHeadBytes, '\0');
  if (!receive_all(socket, head)) return std::nullopt;
  const uint64_t size = Decoder(std::string_view(head).substr(1)).fixed(4);
  if (size > most_bytes) return std::nullopt;
  Message message{static_cast<Kind>(head[0]), std::string(size, '\0')};
  if (!receive_all(socket, message.body)) return std::nullopt;
  return message;
}

void send_descriptor(int socket, int fd) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  TEMP_FAILURE_RETRY(sendmsg(socket, &message.header, MSG_NOSIGNAL));
}

Descriptor receive_descriptor(int socket) {
  DescriptorMessage message;
  int fd = -1;
  if (TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC)) == 1) {
    const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
      std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  }
  return Descriptor(fd);
}

}  // namespace packfs::control

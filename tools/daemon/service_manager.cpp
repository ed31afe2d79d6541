#include "tools/daemon/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/descriptor.h"
#include "base/logging.h"

namespace packfs {

void notify_service_manager(std::string_view state) {
  const char* const name = getenv("NOTIFY_SOCKET");
  if (name == nullptr) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = std::string_view(name).copy(address.sun_path, sizeof address.sun_path);
  if (name[0] == '@') address.sun_path[0] = '\0';
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address),
             static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) < 0) {
    log_failure(fail_errno("notify the service manager at", name));
  }
}

}  // namespace packfs

#include "tools/client/control_client.h"

#include <poll.h>
#include <sys/stat.h>

#include "packer/engine/storage/store_directory.h"
#include "tools/client/control_address.h"
#include "tools/client/control_messages.h"
#include "tools/client/peer.h"

namespace packfs {
namespace {

using namespace control;

constexpr uint64_t kMostReplyBytes = kMiB;

bool connect_to(const Descriptor& socket, const sockaddr_un& address) {
  return connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

// Anybody can take an abstract name, so only root and the store's owner are believed.
bool connect_for_feed(const Descriptor& socket, const std::string& store) {
  if (!connect_to(socket, feed_address(store))) return false;
  const auto peer = peer_of(socket.get());
  struct stat directory {};
  return peer && (peer->uid == 0 ||
                  (stat(store.c_str(), &directory) == 0 && directory.st_uid == peer->uid));
}

}  // namespace

Result<std::optional<int>> run_in_daemon(const std::string& store, const std::string& request,
                                         Console& console) {
  const Descriptor directory = open_store_directory(store);
  const Descriptor socket = new_socket();
  if (!directory || !connect_to(socket, address_in(directory))) {
    const Failure refusal = fail_errno("reach the store", store);
    const int code = refusal.value().code;
    if (code == ENOENT || code == ENOTDIR || code == ECONNREFUSED) return std::optional<int>();
    if (code != EACCES) return refusal;
    if (!connect_for_feed(socket, store)) {
      TRY(StoreDirectory(system_disk(), store).check_entry());
      return refusal;
    }
  }
  send_message(socket.get(), Kind::kRequest, request);
  while (true) {
    if (console.interrupted()) shutdown(socket.get(), SHUT_WR);
    pollfd incoming{socket.get(), POLLIN};
    if (poll(&incoming, 1, 200) <= 0) continue;
    const auto message = receive_message(socket.get(), kMostReplyBytes);
    if (!message)
      return fail(ECONNRESET, "the daemon of {} ended, or is too busy; run the command again",
                  store);
    if (message->kind == Kind::kOutput) TRY(console.print(message->body));
    if (message->kind == Kind::kComplaint) console.complain(message->body);
    if (message->kind == Kind::kProgress) console.show_progress(message->body);
    if (message->kind == Kind::kPosition) console.reached(message->body);
    if (message->kind == Kind::kInput) send_descriptor(socket.get(), console.input());
    if (message->kind == Kind::kExit)
      return std::optional(static_cast<int>(TRY(parse_number(message->body))));
  }
}

}  // namespace packfs

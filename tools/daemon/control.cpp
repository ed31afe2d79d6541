#include "tools/daemon/control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>

#include "base/coding.h"
#include "base/exceptions.h"
#include "base/logging.h"
#include "packer/engine/storage/store_directory.h"
#include "tools/client/control_address.h"
#include "tools/client/control_messages.h"
#include "tools/client/peer.h"

namespace packfs {
namespace {

using namespace control;

constexpr uint64_t kMostRequestBytes = 256 * kKiB;
// Each takes a thread and a descriptor, which the feed's group must not be able to use up.
constexpr size_t kMostConnectionsForGroup = 32;
constexpr timeval kRequestTimeout{10, 0};

bool listen_at(const Descriptor& socket, const sockaddr_un& address) {
  return bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
         listen(socket.get(), SOMAXCONN) == 0;
}

class SocketConsole final : public Console {
 public:
  explicit SocketConsole(int socket) : socket_(socket) {}

  Status print(std::string_view text) override {
    for (; !text.empty(); text.remove_prefix(std::min(text.size(), kMiB))) {
      if (!send_message(socket_, Kind::kOutput, text.substr(0, kMiB))) return fail(ECANCELED);
    }
    return {};
  }
  void complain(std::string_view line) override { send_message(socket_, Kind::kComplaint, line); }
  // Dropped while the client is not reading, since the command may hold a lock that others need.
  // A socket that polls as writable has three quarters of its buffer free.
  void show_progress(std::string_view line) override {
    pollfd room{socket_, POLLOUT};
    if (poll(&room, 1, 0) > 0) send_message(socket_, Kind::kProgress, line.substr(0, kKiB));
  }
  void reached(std::string_view position) override {
    send_message(socket_, Kind::kPosition, position);
  }
  int input() override {
    if (!input_ && send_message(socket_, Kind::kInput, "")) input_ = receive_descriptor(socket_);
    return input_.get();
  }
  bool interrupted() override {
    pollfd hangup{socket_, POLLRDHUP};
    return poll(&hangup, 1, 0) > 0;
  }

 private:
  int socket_;
  Descriptor input_;
};

}  // namespace

Result<std::unique_ptr<ControlServer>> ControlServer::listen(const std::string& store,
                                                             KeeperLink& keeper) {
  std::unique_ptr<ControlServer> server(new ControlServer);
  server->directory_ = open_store_directory(store);
  server->listener_ = keeper.inherit("control");
  server->feed_listener_ = keeper.inherit("feed");
  if (server->listener_) return server;

  server->listener_ = new_socket();
  const sockaddr_un address = address_in(server->directory_);
  unlink(address.sun_path);
  if (!listen_at(server->listener_, address))
    return fail_errno("make the control socket in", store);
  server->feed_listener_ = new_socket();
  if (!listen_at(server->feed_listener_, feed_address(store))) {
    log_warning(fail_errno("open the feed to its group for", store).value().message);
    server->feed_listener_ = Descriptor();
  }
  keeper.keep("control", server->listener_.get());
  keeper.keep("feed", server->feed_listener_.get());
  return server;
}

void ControlServer::start(GroupName feed_group, Handler handler) {
  feed_group_ = std::move(feed_group);
  handler_ = std::move(handler);
  acceptor_ = std::jthread([this] { accept_all(); });
}

ControlServer::~ControlServer() {
  unlink(address_in(directory_).sun_path);
  stopping_ = true;
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_ = {};
  // A client that has stopped reading must not hold up the unmount for long.
  for (const int direction : {SHUT_RD, SHUT_WR}) {
    for (const Connection& connection : connections_) shutdown(connection.socket.get(), direction);
    for (int waits = 0; waits < 500 && !connections_.empty(); ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      connections_.remove_if([](const Connection& each) { return each.finished.load(); });
    }
  }
}

void ControlServer::accept_all() {
  while (!stopping_) {
    std::array<pollfd, 2> listeners{{{listener_.get(), POLLIN}, {feed_listener_.get(), POLLIN}}};
    poll(listeners.data(), listeners.size(), -1);
    connections_.remove_if([](const Connection& each) { return each.finished.load(); });
    for (const pollfd& listener : listeners) {
      if (listener.revents == 0 || stopping_) continue;
      log_failure(catching([&] { return accept_from(listener.fd); }));
    }
  }
}

Status ControlServer::accept_from(int listener) {
  Descriptor socket(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // out of descriptors, perhaps
    return {};
  }
  const std::optional<Caller> caller = identify(listener, socket.get());
  if (!caller) {
    send_message(socket.get(), Kind::kComplaint, kOwnerOnly);
    send_message(socket.get(), Kind::kExit, "1");
    return {};
  }
  if (caller != Caller::kOwner && connections_.size() >= kMostConnectionsForGroup) return {};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &kRequestTimeout, sizeof kRequestTimeout);
  // It joins the others only once it has a thread. If there is none to be had, it is closed.
  std::list<Connection> added(1);
  Connection& connection = added.front();
  connection.socket = std::move(socket);
  connection.thread = std::jthread([this, &connection, who = *caller] {
    std::ignore = catching([&] {
      serve(connection.socket.get(), who);
      return Status();
    });
    shutdown(connection.socket.get(), SHUT_RDWR);
    connection.finished = true;
  });
  connections_.splice(connections_.end(), added);
  return {};
}

std::optional<Caller> ControlServer::identify(int listener, int socket) const {
  const auto peer = peer_of(socket);
  if (!peer) return std::nullopt;
  if (listener == listener_.get() && (peer->uid == 0 || peer->uid == geteuid())) {
    return Caller::kOwner;
  }
  return peer->is_in_group(feed_group_()) ? std::optional(Caller::kFeedGroup) : std::nullopt;
}

void ControlServer::serve(int socket, Caller caller) const {
  SocketConsole console(socket);
  const Result<int> outcome = catching([&]() -> Result<int> {
    const auto request = receive_message(socket, kMostRequestBytes);
    if (!request || request->kind != Kind::kRequest) {
      return fail(EINVAL, "the request is too long, or the daemon is another version of packfs");
    }
    return handler_(request->body, caller, console);
  });
  if (!outcome) console.complain(outcome.error().message);
  const int status = outcome.value_or(1);
  // What the shutdown cut short must not look like a verdict.
  if (status == 0 || !stopping_) send_message(socket, Kind::kExit, std::to_string(status));
}

}  // namespace packfs

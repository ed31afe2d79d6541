#include "fusefs/control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/coding.h"
#include "packer/volume/store_directory.h"

namespace packfs {
namespace {

// A message is one of these, a 4-byte length, and that many bytes. The request's letter is the
// protocol's version.
enum class Kind : char {
  kRequest = '1',
  kOutput = 'o',
  kComplaint = 'e',
  kProgress = 'p',
  kExit = 'x'
};
constexpr size_t kMessageHeadBytes = 5;
constexpr uint64_t kMostMessageBytes = 16 * kMiB;

struct Message {
  Kind kind;
  std::string body;
};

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

bool receive_all(int socket, std::string& bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t got = TEMP_FAILURE_RETRY(recv(socket, &bytes[done], bytes.size() - done, 0));
    if (got <= 0) return false;
    done += got;
  }
  return true;
}

std::optional<Message> receive_message(int socket) {
  std::string head(kMessageHeadBytes, '\0');
  if (!receive_all(socket, head)) return std::nullopt;
  const uint64_t size = Decoder(std::string_view(head).substr(1)).fixed(4);
  if (size > kMostMessageBytes) return std::nullopt;
  Message message{static_cast<Kind>(head[0]), std::string(size, '\0')};
  if (!receive_all(socket, message.body)) return std::nullopt;
  return message;
}

// By way of the open directory, as a socket's path holds only 107 bytes.
sockaddr_un address_in(const Descriptor& directory) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/{}", directory.get(), StoreDirectory::kControlSocket)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Descriptor open_directory(const std::string& path) {
  return Descriptor(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

Descriptor new_socket() { return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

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
  void show_progress(std::string_view line) override {
    send_message(socket_, Kind::kProgress, line);
  }
  bool interrupted() override {
    pollfd hangup{socket_, POLLRDHUP};
    return poll(&hangup, 1, 0) > 0;
  }

 private:
  int socket_;
};

}  // namespace

Result<std::unique_ptr<ControlServer>> ControlServer::start(const std::string& store,
                                                            Handler handler) {
  std::unique_ptr<ControlServer> server(new ControlServer);
  server->handler_ = std::move(handler);
  server->directory_ = open_directory(store);
  server->listener_ = new_socket();
  const sockaddr_un address = address_in(server->directory_);
  unlink(address.sun_path);
  if (bind(server->listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) !=
          0 ||
      listen(server->listener_.get(), SOMAXCONN) != 0) {
    return fail_errno("make the control socket in", store);
  }
  server->acceptor_ = std::jthread([raw = server.get()] { raw->accept_all(); });
  return server;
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
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    connections_.remove_if([](const Connection& each) { return each.finished.load(); });
    if (!socket) {
      if (!stopping_) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      continue;
    }
    Connection& connection = connections_.emplace_back();
    connection.socket = std::move(socket);
    connection.thread = std::jthread([this, &connection] {
      serve(connection.socket.get());
      connection.finished = true;
    });
  }
}

void ControlServer::serve(int socket) const {
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool permitted = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                         (peer.uid == 0 || peer.uid == geteuid());
  SocketConsole console(socket);
  const auto request = receive_message(socket);
  int status = 1;
  if (!permitted) {
    console.complain("only the user who mounted this store, or root, may do that");
  } else if (!request || request->kind != Kind::kRequest) {
    console.complain("the daemon is another version of packfs; mount the store again");
  } else {
    status = handler_(request->body, console);
  }
  send_message(socket, Kind::kExit, std::to_string(status));
}

Result<std::optional<int>> run_in_daemon(const std::string& store, const std::string& request,
                                         Console& console) {
  const Descriptor directory = open_directory(store);
  if (!directory) return std::optional<int>();
  const sockaddr_un address = address_in(directory);
  const Descriptor socket = new_socket();
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    if (errno == ENOENT || errno == ECONNREFUSED) return std::optional<int>();
    return fail_errno("reach the store", store);
  }
  send_message(socket.get(), Kind::kRequest, request);
  while (true) {
    if (console.interrupted()) shutdown(socket.get(), SHUT_WR);
    pollfd incoming{socket.get(), POLLIN};
    if (poll(&incoming, 1, 200) <= 0) continue;
    const auto message = receive_message(socket.get());
    if (!message)
      return fail(EPIPE, "the daemon of {} ended before the command did; run it again", store);
    if (message->kind == Kind::kOutput) TRY(console.print(message->body));
    if (message->kind == Kind::kComplaint) console.complain(message->body);
    if (message->kind == Kind::kProgress) console.show_progress(message->body);
    if (message->kind == Kind::kExit)
      return std::optional(static_cast<int>(TRY(parse_number(message->body))));
  }
}

}  // namespace packfs

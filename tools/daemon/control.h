#pragma once

// The daemon's side of the sockets through which commands run in it. On both, the kernel's word on
// who is calling decides what is allowed. But no permission guards the feed's abstract socket, and
// root in a container or a chroot can reach it, so there nobody counts as the owner.

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "base/descriptor.h"
#include "fusefs/keeper/keeper_link.h"
#include "tools/cli/console.h"

namespace packfs {

enum class Caller : uint8_t {
  kOwner,  // or root
  kFeedGroup,
};

inline constexpr std::string_view kOwnerOnly =
    "permission denied: only the user who mounted the store, and root, may command it; the group "
    "in its setting feed-group may run 'packfs changes' and 'packfs flush'";

class ControlServer {
 public:
  // Runs a request, on a thread of its own, and returns the exit status.
  using Handler = std::function<int(const std::string& request, Caller caller, Console& console)>;
  // The name or number of the feed's group at present; "" for none.
  using GroupName = std::function<std::string()>;

  // The caller holds the store's lock. Clients can connect from now on, and wait for start(). The
  // keeper holds the sockets, so they also wait while there is no worker.
  static Result<std::unique_ptr<ControlServer>> listen(const std::string& store,
                                                       KeeperLink& keeper);
  // An exception in the handler fails that request only.
  void start(GroupName feed_group, Handler handler);
  // Interrupts the commands under way and waits for them.
  ~ControlServer();

 private:
  struct Connection {
    Descriptor socket;
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  ControlServer() = default;

  void accept_all();
  Status accept_from(int listener);
  // Nothing for one who has no rights.
  std::optional<Caller> identify(int listener, int socket) const;
  void serve(int socket, Caller caller) const;

  GroupName feed_group_;
  Handler handler_;
  Descriptor directory_;
  Descriptor listener_;
  Descriptor feed_listener_;
  std::atomic<bool> stopping_ = false;
  std::list<Connection> connections_;  // the acceptor's alone while it runs
  std::jthread acceptor_;
};

}  // namespace packfs

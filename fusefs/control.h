#pragma once

// The socket through which commands run in a store's daemon. It lies in the store's directory, and
// only the daemon's own user and root may command it.

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "base/descriptor.h"
#include "fusefs/console.h"

namespace packfs {

class ControlServer {
 public:
  // Runs a request, on a thread of its own, and returns the exit status.
  using Handler = std::function<int(const std::string& request, Console& console)>;

  // The caller holds the store's lock.
  static Result<std::unique_ptr<ControlServer>> start(const std::string& store, Handler handler);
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
  void serve(int socket) const;

  Handler handler_;
  Descriptor directory_;
  Descriptor listener_;
  std::atomic<bool> stopping_ = false;
  std::list<Connection> connections_;  // the acceptor's alone while it runs
  std::jthread acceptor_;
};

// Runs a request in the store's daemon and returns its exit status; nothing if there is no daemon.
Result<std::optional<int>> run_in_daemon(const std::string& store, const std::string& request,
                                         Console& console);

}  // namespace packfs

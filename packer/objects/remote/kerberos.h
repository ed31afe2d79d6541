#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "packer/objects/remote/http.h"

namespace packfs {

// The user's Kerberos tickets: from a client keytab if there is one, and else from the ticket
// cache. It takes its settings when it is made, and does nothing more until it is used. From then
// on a thread renews the ticket in the cache. Thread-safe.
class Kerberos {
 public:
  Kerberos();

  // Calls `send` while this thread has a ticket for HTTP/`host`, for a request that negotiates.
  // libcurl could get that itself, but would not say why it failed. Fails with kTransient if no KDC
  // answers, and else with EACCES.
  Result<HttpReply> with_ticket(const std::string& host,
                                const std::function<Result<HttpReply>()>& send);

 private:
  // Empty for the library's defaults.
  const std::string keytab_, principal_, cache_;
  std::once_flag renewing_;
  std::jthread renewer_;
};

}  // namespace packfs

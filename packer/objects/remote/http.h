#pragma once

// Requests over reused connections, and the policy for trying them again. No redirect is followed,
// and no cookie is kept.

#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "base/text.h"
#include "packer/objects/remote/connect.h"

namespace packfs {

// The code of a failure that another attempt may not meet. Http::call never returns it.
inline constexpr int kTransient = EAGAIN;

struct HttpRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;  // "name: value"
  std::string_view body;
  const Readable* body_file = nullptr;  // instead of `body`
  uint64_t most_reply_bytes = 512 * kMiB;
  bool negotiate = false;  // shows the server this thread's Kerberos ticket for it
};

struct HttpReply {
  long status = 0;
  std::map<std::string, std::string> headers;  // by name in lower case
  std::string body;

  // "" if there is none.
  std::string header(const std::string& name) const;
  bool ok() const { return status / 100 == 2; }
  // Whether the status alone asks for another attempt.
  bool transient() const;
};

// Thread-safe. Concurrent calls never wait for each other.
class Http {
 public:
  // One operation of a store: any number of requests, which share its patience.
  class Call {
   public:
    // Fails if there is no whole reply, with kTransient if that may pass. Errors name the server,
    // but not the rest of the URL.
    Result<HttpReply> send(const HttpRequest& request);

   private:
    friend Http;
    using Steady = std::chrono::steady_clock;

    Call(Http& http, Steady::duration patience) : http_(http), patience_(patience) {}

    Steady::duration stall_limit() const;
    // Waits before the next attempt; false if there is to be none.
    bool back_off();

    Http& http_;
    const Steady::duration patience_;
    Steady::time_point last_progress_ = Steady::now();
    std::optional<Steady::time_point> deadline_;  // from the first failure on
    std::chrono::milliseconds backoff_{50};
    std::chrono::seconds retry_after_{0};
  };
  using Attempt = std::function<Status(Call&)>;

  // `ca_bundle` replaces the system's authorities, unless it is empty.
  Http(RemoteOptions options, std::string ca_bundle);
  ~Http();

  // Repeats `attempt` while it fails with kTransient, and gives up with EIO. Errors start with
  // "cannot ACTION: ".
  Status call(std::string_view action, const Attempt& attempt);
  // The same for an attempt that gives a value.
  template <class T>
  Result<T> fetch(std::string_view action, const std::function<Result<T>(Call&)>& attempt) {
    T value{};
    TRY(call(action, [&](Call& once) -> Status {
      value = TRY(attempt(once));
      return {};
    }));
    return value;
  }
  // The same for tidying up, which is hardly waited for and whose failure is only logged.
  void tidy(std::string_view action, const Attempt& attempt);

 private:
  class Connections;

  Status run(Call call, std::string_view action, const Attempt& attempt);

  const RemoteOptions options_;
  const std::string ca_bundle_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connections>> idle_;
};

// "SCHEME://HOST:PORT", as far as the URL has that.
std::string_view server_of(std::string_view url);

// A server's words, fit for an error: one short printable line with none of `secrets`.
std::string quote_server(std::string_view words, const std::vector<std::string>& secrets);

}  // namespace packfs

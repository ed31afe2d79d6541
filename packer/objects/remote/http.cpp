#include "packer/objects/remote/http.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <atomic>

#include "base/clock.h"
#include "base/logging.h"
#include "base/random.h"
#include "packer/objects/remote/url.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;
using Steady = std::chrono::steady_clock;

constexpr size_t kMostIdleConnections = 64;
constexpr std::chrono::milliseconds kLongestBackoff = 4s;

struct {
  std::atomic<uint64_t> requests, retries, failures, bytes_sent, bytes_received;
} counts;

// One request and its reply, as libcurl sees them.
class Transfer {
 public:
  Transfer(const HttpRequest& request, const std::string& ca_bundle, uint64_t body_bytes,
           Steady::time_point& last_progress)
      : request_(request), last_progress_(last_progress) {
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
    set(CURLOPT_USERAGENT, "packfs");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_QUICK_EXIT, 1L);  // or giving up would wait for a stuck name look-up
    set(CURLOPT_ERRORBUFFER, detail_);
    set(CURLOPT_BUFFERSIZE, long{256 * kKiB});
    set(CURLOPT_SOCKOPTFUNCTION, on_socket);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
    if (request.method == "PUT" || request.method == "POST") {
      set(CURLOPT_UPLOAD, 1L);
      set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(body_bytes));
      set(CURLOPT_READFUNCTION, on_read);
      set(CURLOPT_READDATA, this);
      set(CURLOPT_SEEKFUNCTION, on_seek);
      set(CURLOPT_SEEKDATA, this);
    }
    if (request.negotiate) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
      set(CURLOPT_USERPWD, ":");
      // libcurl takes such a login to hold for a whole connection.
      set(CURLOPT_FRESH_CONNECT, 1L);
      set(CURLOPT_FORBID_REUSE, 1L);
    }
    if (!ca_bundle.empty()) {
      set(CURLOPT_CAINFO, ca_bundle.c_str());
      set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
    }
    for (const std::string& line : request.headers)
      headers_ = curl_slist_append(headers_, line.c_str());
    set(CURLOPT_HTTPHEADER, headers_);
  }
  Transfer(const Transfer&) = delete;
  ~Transfer() {
    curl_easy_cleanup(easy_);
    curl_slist_free_all(headers_);
  }

  CURL* handle() const { return easy_; }

  Result<HttpReply> finish(CURLcode code) {
    TRY(status_);
    const std::string_view cause = detail_[0] != '\0' ? detail_ : curl_easy_strerror(code);
    switch (code) {
      case CURLE_OK:
        curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &reply_.status);
        return std::move(reply_);
      case CURLE_PEER_FAILED_VERIFICATION:
        return fail(EIO, "{}; name its authority in AWS_CA_BUNDLE or PACKFS_HDFS_CA_BUNDLE", cause);
      case CURLE_SSL_CACERT_BADFILE:
      case CURLE_URL_MALFORMAT:
      case CURLE_UNSUPPORTED_PROTOCOL:
        return fail(EIO, "{}", cause);
      default:
        return fail(kTransient, "{}", cause);
    }
  }

 private:
  template <class T>
  void set(CURLoption option, T value) {
    if (const CURLcode code = curl_easy_setopt(easy_, option, value); code != CURLE_OK)
      status_ = fail(EIO, "libcurl refuses option {}: {}", int{option}, curl_easy_strerror(code));
  }

  // With little waiting in the kernel, a slow upload does not look like a stall.
  static int on_socket(void* /*unused*/, curl_socket_t socket, curlsocktype /*unused*/) {
    const int unsent_bytes = 256 * kKiB;
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_bytes, sizeof unsent_bytes);
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
  }

  static size_t on_header(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    const std::string_view line(bytes, count);
    if (line.starts_with("HTTP/")) self->reply_.headers.clear();
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      const std::string name = lower_case(line.substr(0, colon));
      std::string& value = self->reply_.headers[name];
      // A server may offer several ways to log in, each on a line of its own.
      value = name == "www-authenticate" && !value.empty() ? value + ", " : "";
      value += trim(line.substr(colon + 1));
    }
    self->last_progress_ = Steady::now();
    return count;
  }

  static size_t on_body(char* bytes, size_t /*one*/, size_t count, Transfer* self) {
    if (self->reply_.body.size() + count > self->request_.most_reply_bytes) {
      self->status_ = fail(EIO, "the reply is longer than what was asked for");
      return 0;
    }
    self->reply_.body.append(bytes, count);
    counts.bytes_received += count;
    self->last_progress_ = Steady::now();
    return count;
  }

  static size_t on_read(char* into, size_t size, size_t count, Transfer* self) {
    count *= size;
    if (self->request_.body_file == nullptr) {
      count = self->request_.body.copy(into, count, self->sent_);
    } else if (const auto bytes = self->request_.body_file->read(self->sent_, count)) {
      count = bytes->copy(into, count);
    } else {
      self->status_ = fail(EIO, "{}", bytes.error().message);
      return CURL_READFUNC_ABORT;
    }
    self->sent_ += count;
    counts.bytes_sent += count;
    self->last_progress_ = Steady::now();
    return count;
  }

  // libcurl sends a request again by itself if a reused connection turns out to be dead.
  static int on_seek(Transfer* self, curl_off_t offset, int /*from_start*/) {
    self->sent_ = static_cast<uint64_t>(offset);
    return CURL_SEEKFUNC_OK;
  }

  const HttpRequest& request_;
  Steady::time_point& last_progress_;
  CURL* easy_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
  char detail_[CURL_ERROR_SIZE] = "";
  uint64_t sent_ = 0;
  Status status_;
  HttpReply reply_;
};

}  // namespace

// The open connections of one caller at a time.
class Http::Connections {
 public:
  Connections() { curl_multi_setopt(multi_, CURLMOPT_MAXCONNECTS, 4L); }
  Connections(const Connections&) = delete;
  ~Connections() { curl_multi_cleanup(multi_); }

  // Runs until the transfer ends or `go_on` fails.
  Result<HttpReply> perform(Transfer& transfer, const std::function<Status()>& go_on) {
    curl_multi_add_handle(multi_, transfer.handle());
    const Result<CURLcode> code = await(go_on);
    curl_multi_remove_handle(multi_, transfer.handle());
    return transfer.finish(TRY(code));
  }

 private:
  Result<CURLcode> await(const std::function<Status()>& go_on) {
    for (int count = 0; curl_multi_perform(multi_, &count) == CURLM_OK;) {
      if (const CURLMsg* done = curl_multi_info_read(multi_, &count)) return done->data.result;
      TRY(go_on());
      curl_multi_poll(multi_, nullptr, 0, /*timeout_ms=*/100, nullptr);
    }
    return CURLE_FAILED_INIT;
  }

  CURLM* multi_ = curl_multi_init();
};

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

bool HttpReply::transient() const {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

Result<HttpReply> Http::Call::send(const HttpRequest& request) {
  [[maybe_unused]] static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  const std::stop_token& stop = http_.options_.stop;
  if (stop.stop_requested()) return fail(ECANCELED);
  const uint64_t body_bytes =
      request.body_file != nullptr ? TRY(request.body_file->size()) : request.body.size();

  std::unique_ptr<Connections> connections;
  if (const std::lock_guard lock(http_.mutex_); !http_.idle_.empty()) {
    connections = std::move(http_.idle_.back());
    http_.idle_.pop_back();
  }
  if (!connections) connections = std::make_unique<Connections>();

  ++counts.requests;
  last_progress_ = Steady::now();
  Transfer transfer(request, http_.ca_bundle_, body_bytes, last_progress_);
  Result<HttpReply> reply = connections->perform(transfer, [&]() -> Status {
    if (stop.stop_requested()) return fail(ECANCELED);
    if (Steady::now() - last_progress_ > stall_limit()) return fail(kTransient, "no answer");
    return {};
  });
  if (!reply) {
    return fail(reply.error().code, "{}: {}", printable(server_of(request.url)),
                reply.error().message);
  }
  retry_after_ = 1s * std::min(parse_number(reply->header("retry-after")).value_or(0), kHour);
  const std::lock_guard lock(http_.mutex_);
  if (http_.idle_.size() < kMostIdleConnections) http_.idle_.push_back(std::move(connections));
  return reply;
}

// Half of the patience, so that a request that was swallowed gets a second chance.
Steady::duration Http::Call::stall_limit() const {
  const Steady::duration half = patience_ / 2;
  // A long transfer that has outlived the deadline is past the trouble.
  const bool troubled = deadline_ && last_progress_ < *deadline_ + 1s;
  return std::max<Steady::duration>(500ms,
                                    troubled ? std::min(half, *deadline_ - last_progress_) : half);
}

bool Http::Call::back_off() {
  if (!deadline_) deadline_ = last_progress_ + patience_;
  const std::chrono::milliseconds jittered =
      backoff_ / 2 + 1ms * (random_number() % (backoff_.count() / 2));
  backoff_ = std::min(backoff_ * 2, kLongestBackoff);
  const Steady::time_point now = Steady::now();
  const std::chrono::seconds asked = std::exchange(retry_after_, 0s);
  if (now + asked >= *deadline_) return false;
  sleep_unless_stopped(http_.options_.stop, std::min(now + asked + jittered, *deadline_) - now);
  return true;
}

Http::Http(RemoteOptions options, std::string ca_bundle)
    : options_(std::move(options)), ca_bundle_(std::move(ca_bundle)) {}

Http::~Http() = default;

Status Http::call(std::string_view action, const Attempt& attempt) {
  return run(Call(*this, options_.patience), action, attempt);
}

void Http::tidy(std::string_view action, const Attempt& attempt) {
  const Status done = run(Call(*this, std::min(options_.patience, 4s)), action, attempt);
  if (!done && !done.failed_with(ECANCELED)) log_warning(done.error().message);
}

Status Http::run(Call call, std::string_view action, const Attempt& attempt) {
  for (uint64_t attempts = 1;; ++attempts, ++counts.retries) {
    const Status done = attempt(call);
    if (done) return {};
    const auto& [code, cause] = done.error();
    if (code == kTransient && call.back_off()) continue;
    if (code != ENOENT && code != EEXIST && code != ECANCELED) ++counts.failures;
    if (code != kTransient) return fail(code, "cannot {}: {}", action, cause);
    return fail(EIO, "cannot {}: {} (gave up after attempt {})", action, cause, attempts);
  }
}

std::string_view server_of(std::string_view url) {
  return url.substr(0, url.find_first_of("/?", url.find("//") + 2));
}

std::string quote_server(std::string_view words, const std::vector<std::string>& secrets) {
  std::string line(words.substr(0, words.find('\n')));
  for (const std::string& secret : secrets) {
    if (secret.empty()) continue;
    for (const std::string& form : {secret, percent_encode(secret)}) {
      for (size_t at = 0; (at = line.find(form, at)) != std::string::npos; at += 3)
        line.replace(at, form.size(), "***");
    }
  }
  return printable(trim(line).substr(0, 300));
}

RemoteCounts remote_counts() {
  return {counts.requests, counts.retries, counts.failures, counts.bytes_sent,
          counts.bytes_received};
}

}  // namespace packfs

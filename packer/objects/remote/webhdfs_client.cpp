#include "packer/objects/remote/webhdfs_client.h"

#include <arpa/inet.h>
#include <fmt/ranges.h>
#include <netdb.h>

#include "packer/objects/remote/environment.h"

namespace packfs {

using nlohmann::json;

namespace {

json parse_json(std::string_view text) {
  return json::parse(text, nullptr, /*allow_exceptions=*/false);
}

// Nearly every exception comes with the status 403, so its name decides.
int errno_of(const HttpReply& reply, std::string_view exception, std::string_view message) {
  // A standby that is shown a token wraps its answer in a SecurityException.
  for (const char* passing : {"StandbyException", "SafeModeException", "RetriableException",
                              "ObserverRetryOnActiveException"}) {
    if (exception == passing || message.find(passing) != std::string_view::npos) return kTransient;
  }
  if (exception == "FileNotFoundException") return ENOENT;
  if (exception == "InvalidToken" || message.find("$InvalidToken") != std::string_view::npos ||
      (reply.status == 401 &&
       lower_case(reply.header("www-authenticate")).find("negotiate") != std::string::npos)) {
    return kLoginNeeded;
  }
  if (exception.ends_with("QuotaExceededException")) return EDQUOT;
  if (exception == "AccessControlException" || exception == "SecurityException" ||
      exception == "AuthorizationException" || reply.status == 401 ||
      (reply.status == 403 && exception.empty())) {
    return EACCES;
  }
  if (reply.status == 400) return kBadRequest;
  if (exception.find("Directory") != std::string_view::npos) return EIO;
  // What is left of 403 is trouble within the cluster, such as a DataNode that is restarting.
  return reply.status == 403 || reply.transient() ? kTransient : EIO;
}

Failure refusal(const HttpReply& reply, const std::string& secret) {
  const json answer = parse_json(reply.body);
  const std::string exception = json_text(json_member(answer, {"RemoteException", "exception"}));
  const std::string message = json_text(json_member(answer, {"RemoteException", "message"}));
  return fail(errno_of(reply, exception, message), "HTTP {} {}", reply.status,
              quote_server(exception + " " + message, {secret}));
}

// Fails with EACCES or kTransient.
Result<std::string> token_in(const HttpReply& reply) {
  const json answer = parse_json(reply.body);
  const std::string token = json_text(json_member(answer, {"Token", "urlString"}));
  if (reply.ok() && is_token(token)) return token;
  if (reply.ok())
    return fail(answer.is_object() ? EACCES : kTransient, "the reply has no delegation token");
  if (answer.contains("RemoteException") || reply.transient()) {
    const Error error = refusal(reply, "").value();
    return fail(error.code == kTransient ? kTransient : EACCES, "{}", error.message);
  }
  // Hadoop gives the reason in a web page.
  const std::string page = reply.body.substr(std::min(reply.body.size(), reply.body.find("GSS")));
  return fail(
      EACCES, "the server does not accept the ticket: {}",
      quote_server(fmt::format("HTTP {} {}", reply.status, page.substr(0, page.find('<'))), {}));
}

// The IPv4 addresses of a URL's host. A NameNode redirects by name and HTTP port, but recognises a
// DataNode by its address, and old ones fail on an exclusion that they do not recognise.
std::set<std::string> addresses_of(std::string_view url) {
  const std::string_view server = server_of(url).substr(url.find("//") + 2);
  const std::string host(server.substr(0, server.rfind(':')));
  const addrinfo wanted{.ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &found) != 0) return {};
  std::set<std::string> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    char text[INET_ADDRSTRLEN];
    addresses.insert(inet_ntop(AF_INET, &reinterpret_cast<sockaddr_in*>(each->ai_addr)->sin_addr,
                               text, sizeof text));
  }
  freeaddrinfo(found);
  return addresses;
}

}  // namespace

const json& json_member(const json& value, std::initializer_list<const char*> path) {
  static const json none;
  const json* at = &value;
  for (const char* name : path) at = at->contains(name) ? &(*at)[name] : &none;
  return *at;
}

std::string json_text(const json& value) {
  return value.is_string() ? value.get<std::string>() : "";
}

WebHdfsClient::WebHdfsClient(StoreUrl url, const RemoteOptions& options)
    : url_(std::move(url)),
      scheme_(url_.scheme == "swebhdfs" ? "https://" : "http://"),
      user_(!url_.user.empty() ? url_.user
                               : first_of({variable("HADOOP_USER_NAME"), login_name()})),
      login_(url_.hosts),
      http_(options, anchored(variable("PACKFS_HDFS_CA_BUNDLE"))) {}

Result<json> WebHdfsClient::ask(Http::Call& call, const std::string& method, std::string_view name,
                                std::string_view operation) {
  const HttpReply reply = TRY(logged_in(call, [&](const std::string& secret) {
    return to_name_node(call, {method}, name, operation, secret);
  }));
  if (!reply.ok()) return fail(EIO, "the server answers with a redirect");
  json answer = parse_json(reply.body);
  if (answer.is_object()) return answer;
  return fail(kTransient, "the reply is not whole JSON");
}

Result<uint64_t> WebHdfsClient::size_of(Http::Call& call, std::string_view name) {
  const json answer = TRY(ask(call, "GET", name, "GETFILESTATUS"));
  const json& length = json_member(answer, {"FileStatus", "length"});
  if (json_member(answer, {"FileStatus", "type"}) != "FILE" || !length.is_number_unsigned())
    return fail(EIO, "it is not a file");
  return length.get<uint64_t>();
}

Status WebHdfsClient::remove(Http::Call& call, std::string_view name) {
  const auto answer = ask(call, "DELETE", name, "DELETE");
  if (answer.failed_with(ENOENT) || json_member(TRY(answer), {"boolean"}).is_boolean()) return {};
  return fail(EIO, "the server does not answer as WebHDFS does");
}

Result<std::string> WebHdfsClient::read(Http::Call& call, FailedNodes& failed,
                                        std::string_view name, uint64_t offset, size_t count) {
  HttpReply reply = TRY(logged_in(call, [&](const std::string& secret) {
    return transfer(call, failed, {.method = "GET", .most_reply_bytes = count + kMiB}, name,
                    fmt::format("OPEN&offset={}&length={}", offset, count), count, secret);
  }));
  return std::move(reply.body);
}

Status WebHdfsClient::create(Http::Call& call, FailedNodes& failed, std::string_view name,
                             std::string_view bytes, const Readable* file) {
  const HttpRequest request{.method = "PUT",
                            .headers = {"content-type: application/octet-stream"},
                            .body = bytes,
                            .body_file = file};
  TRY(logged_in(call, [&](const std::string& secret) {
    return transfer(call, failed, request, name, "CREATE&overwrite=false&permission=644",
                    std::nullopt, secret);
  }));
  return {};
}

Result<std::string> WebHdfsClient::token_for_others(Http::Call& call) {
  const auto reply = to_name_node(call, {"GET"}, "", "GETFILESTATUS", "");
  if (reply.failed_with(kLoginNeeded)) return issue_token(call);
  if (reply || reply.failed_with(ENOENT)) return std::string();
  return fail(reply.error());
}

Result<HttpReply> WebHdfsClient::logged_in(Http::Call& call, const HdfsLogin::Exchange& exchange) {
  return login_.run(exchange, [&] { return issue_token(call); });
}

// The only request that carries a ticket.
Result<std::string> WebHdfsClient::issue_token(Http::Call& call) {
  size_t node = active_;
  const std::string& server = url_.hosts[node];
  const Result<std::string> token = [&]() -> Result<std::string> {
    return token_in(TRY(kerberos_.with_ticket(server.substr(0, server.rfind(':')), [&] {
      return call.send({.method = "GET",
                        .url = scheme_ + server + "/webhdfs/v1/?op=GETDELEGATIONTOKEN",
                        .negotiate = true});
    })));
  }();
  if (token) return *token;
  if (token.failed_with(kTransient))
    active_.compare_exchange_strong(node, (node + 1) % url_.hosts.size());
  return fail(token.error().code, "the Kerberos login for {} failed: {}", server,
              token.error().message);
}

// Gives a good reply or a redirect. After trouble, the next attempt goes to the next NameNode.
Result<HttpReply> WebHdfsClient::to_name_node(Http::Call& call, HttpRequest request,
                                              std::string_view name, std::string_view operation,
                                              const std::string& secret) {
  size_t node = active_;
  request.url = fmt::format("{}{}/webhdfs/v1{}?op={}&{}={}", scheme_, url_.hosts[node],
                            percent_encode(path_of(name), "/"), operation,
                            secret.empty() ? "user.name" : "delegation",
                            percent_encode(secret.empty() ? user_ : secret));
  Result<HttpReply> reply = call.send(request);
  if (reply && !reply->ok() && reply->status != 307) reply = refusal(*reply, secret);
  const bool may_be_stale =
      request.method == "GET" && (reply ? reply->ok() : reply.failed_with(ENOENT));
  if (may_be_stale && url_.hosts.size() > 1) {
    if (const Status active = confirm_active(call, url_.hosts[node]); !active)
      reply = fail(active.error());
  }
  if (reply.failed_with(kTransient))
    active_.compare_exchange_strong(node, (node + 1) % url_.hosts.size());
  return reply;
}

// An Observer answers reads as the active NameNode does, but from an older state, and roles change
// without notice. A server that lacks this page is too old to be an Observer, or is a gateway.
Status WebHdfsClient::confirm_active(Http::Call& call, const std::string& host) {
  const HttpReply reply = TRY(call.send({"GET", scheme_ + host + "/isActive"}));
  if (reply.transient() ||
      (reply.status == 405 && reply.body.find("not Active") != std::string::npos))
    return fail(kTransient, "{} does not say that it is the active NameNode (HTTP {})", host,
                reply.status);
  return {};
}

// An operation that the NameNode passes on to a DataNode, which alone gets the body.
Result<HttpReply> WebHdfsClient::transfer(Http::Call& call, FailedNodes& failed,
                                          HttpRequest request, std::string_view name,
                                          std::string_view operation,
                                          std::optional<size_t> reply_bytes,
                                          const std::string& secret) {
  const auto whole = [&](Result<HttpReply> reply) -> Result<HttpReply> {
    if (reply && !reply->ok()) return refusal(*reply, secret);
    if (reply && reply_bytes && reply->body.size() != *reply_bytes)
      return fail(kTransient, "the reply has the wrong length");
    return reply;
  };
  const HttpRequest bodiless{.method = request.method,
                             .most_reply_bytes = request.most_reply_bytes};
  const std::string avoiding =
      failed.empty() ? "" : fmt::format("&excludedatanodes={}", fmt::join(failed, ","));
  Result<HttpReply> reply =
      to_name_node(call, bodiless, name, fmt::format("{}{}", operation, avoiding), secret);
  if (reply.failed_with(kTransient) && !failed.empty()) {
    failed.clear();  // no other may be left, and these may have recovered
    reply = to_name_node(call, bodiless, name, operation, secret);
  }
  if (!reply) return reply;
  if (reply->ok() && request.method == "GET") return whole(std::move(reply));  // from a gateway

  request.url = reply->header("location");
  if (!request.url.starts_with(scheme_) && !request.url.starts_with("https://"))
    return fail(EIO, "the NameNode names no DataNode that speaks {}", scheme_);
  reply = whole(call.send(request));
  if (reply.failed_with(kTransient)) failed.merge(addresses_of(request.url));
  return reply;
}

}  // namespace packfs

#pragma once

#include <nlohmann/json.hpp>

#include <atomic>
#include <set>
#include <string>

#include "packer/objects/remote/hdfs_login.h"
#include "packer/objects/remote/http.h"
#include "packer/objects/remote/kerberos.h"
#include "packer/objects/remote/url.h"

namespace packfs {

// The code of an Error that says the server does not know the operation or a parameter.
inline constexpr int kBadRequest = EBADRQC;

// Null if there is no such member.
const nlohmann::json& json_member(const nlohmann::json& value,
                                  std::initializer_list<const char*> path);
// "" unless it is a string.
std::string json_text(const nlohmann::json& value);

// Makes requests about the files below one URL, to whichever NameNode is active. Each function that
// takes a Call is one attempt. Thread-safe.
class WebHdfsClient {
 public:
  // The addresses of the DataNodes that have failed a transfer, for its next attempts to avoid.
  using FailedNodes = std::set<std::string>;

  WebHdfsClient(StoreUrl url, const RemoteOptions& options);

  Http& http() { return http_; }
  std::string path_of(std::string_view name) const { return "/" + url_.path_of(name); }
  std::string url_of(std::string_view name) const {
    return fmt::format("{}/{}", url_.text(), name);
  }

  // An operation that the NameNode answers itself, with JSON. It may end with "&NAME=VALUE".
  Result<nlohmann::json> ask(Http::Call& call, const std::string& method, std::string_view name,
                             std::string_view operation);
  Result<uint64_t> size_of(Http::Call& call, std::string_view name);
  // Succeeds if there is no such file.
  Status remove(Http::Call& call, std::string_view name);

  // The range must lie within the file.
  Result<std::string> read(Http::Call& call, FailedNodes& failed, std::string_view name,
                           uint64_t offset, size_t count);
  // Writes a new file with `bytes`, or with all of `file` unless that is null.
  Status create(Http::Call& call, FailedNodes& failed, std::string_view name,
                std::string_view bytes, const Readable* file);

  // A new delegation token for the Kerberos user; "" if the cluster does not ask for Kerberos.
  Result<std::string> token_for_others(Http::Call& call);

 private:
  Result<HttpReply> logged_in(Http::Call& call, const HdfsLogin::Exchange& exchange);
  Result<std::string> issue_token(Http::Call& call);
  Result<HttpReply> to_name_node(Http::Call& call, HttpRequest request, std::string_view name,
                                 std::string_view operation, const std::string& secret);
  Status confirm_active(Http::Call& call, const std::string& host);
  Result<HttpReply> transfer(Http::Call& call, FailedNodes& failed, HttpRequest request,
                             std::string_view name, std::string_view operation,
                             std::optional<size_t> reply_bytes, const std::string& secret);

  const StoreUrl url_;
  const std::string scheme_, user_;
  std::atomic<size_t> active_ = 0;  // an index into the URL's hosts
  Kerberos kerberos_;
  HdfsLogin login_;
  Http http_;
};

}  // namespace packfs

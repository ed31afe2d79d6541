#include "packer/objects/remote/aws_signature.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <ctime>
#include <map>

namespace packfs {
namespace {

const unsigned char* octets(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::string sha256_in_hex(std::string_view bytes) {
  unsigned char digest[SHA256_DIGEST_LENGTH] = {};
  SHA256(octets(bytes), bytes.size(), digest);
  return to_hex(std::string(std::begin(digest), std::end(digest)));
}

std::string hmac_sha256(std::string_view key, std::string_view text) {
  unsigned char code[SHA256_DIGEST_LENGTH] = {};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), octets(text), text.size(), code,
       nullptr);
  return {std::begin(code), std::end(code)};
}

// Without a default port, which a proxy may drop.
std::string_view host_header(std::string_view server) {
  const std::string_view usual = server.starts_with("https:") ? ":443" : ":80";
  if (server.ends_with(usual)) server.remove_suffix(usual.size());
  return server.substr(server.find("//") + 2);
}

}  // namespace

void sign_for_aws(HttpRequest& request, const AwsKey& key, const std::string& region,
                  const std::string& service) {
  const std::string_view server = server_of(request.url);
  const std::string now = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(std::time(nullptr)));
  const std::string body_hash = sha256_in_hex(request.body);
  request.headers.push_back(fmt::format("host: {}", host_header(server)));
  request.headers.push_back("x-amz-date: " + now);
  request.headers.push_back("x-amz-content-sha256: " + body_hash);
  if (!key.session_token.empty())
    request.headers.push_back("x-amz-security-token: " + key.session_token);

  std::map<std::string, std::string> by_name;
  for (const std::string& line : request.headers)
    by_name[line.substr(0, line.find(':'))] = trim(line.substr(line.find(':') + 1));
  std::string names, lines;
  for (const auto& [name, value] : by_name) {
    names += (names.empty() ? "" : ";") + name;
    lines += fmt::format("{}:{}\n", name, value);
  }
  const std::string target = request.url.substr(server.size());
  const size_t mark = target.find('?');
  const std::string canonical = fmt::format(
      "{}\n{}\n{}\n{}\n{}\n{}", request.method, target.substr(0, mark),
      mark == std::string::npos ? "" : target.substr(mark + 1), lines, names, body_hash);

  const std::string scope = fmt::format("{}/{}/{}/aws4_request", now.substr(0, 8), region, service);
  std::string secret = "AWS4" + key.secret;
  for (const std::string_view part : split(scope, '/')) secret = hmac_sha256(secret, part);
  const std::string signature = hmac_sha256(
      secret, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", now, scope, sha256_in_hex(canonical)));
  request.headers.push_back(fmt::format(
      "authorization: AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", key.id,
      scope, names, to_hex(signature)));
}

}  // namespace packfs

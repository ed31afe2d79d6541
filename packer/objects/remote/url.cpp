#include "packer/objects/remote/url.h"

#include <algorithm>

#include "base/text.h"

namespace packfs {
namespace {

Failure malformed(std::string_view why) {
  return fail(EINVAL, "the URL {}; write s3://BUCKET/PREFIX or webhdfs://USER@HOST:PORT/PATH", why);
}

Result<std::string> parse_host(std::string_view text, uint64_t default_port) {
  const size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed ? !is_word(host.substr(1, host.size() - 2), ":.") : !is_word(host, "._-"))
    return malformed("has a bad host name");
  const uint64_t port = colon == std::string_view::npos
                            ? default_port
                            : parse_number(text.substr(colon + 1)).value_or(0);
  if (port == 0 || port > 65535) return malformed("has a bad port");
  return fmt::format("{}:{}", lower_case(host), port);
}

Status parse_name_nodes(std::string_view authority, StoreUrl& url) {
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    url.user = authority.substr(0, at);
    if (!is_word(url.user, "._-$")) return malformed("has a bad user name");
    authority.remove_prefix(at + 1);
  }
  for (const std::string_view host : split(authority, ','))
    url.hosts.push_back(TRY(parse_host(host, url.scheme == "webhdfs" ? 9870 : 9871)));
  if (url.hosts.empty()) return malformed("names no host");
  if (url.path.empty()) return malformed("names no directory");
  // HDFS refuses the first, and with the others some DataNodes write to a different path.
  if (url.path.find_first_of(":%+") != std::string::npos)
    return malformed("has ':', '%' or '+' in its path");
  return {};
}

}  // namespace

std::string StoreUrl::text() const {
  std::string out = scheme + "://" + user + (user.empty() ? "" : "@");
  for (const std::string& host : hosts) out += host + ",";
  out.pop_back();
  return path.empty() ? out : out + "/" + path;
}

std::string StoreUrl::path_of(std::string_view name) const {
  return fmt::format("{}{}{}", path, path.empty() || name.empty() ? "" : "/", name);
}

Result<StoreUrl> parse_store_url(std::string_view url) {
  const size_t mark = url.find("://");
  StoreUrl parsed{.scheme = lower_case(url.substr(0, mark))};
  if (mark == std::string_view::npos ||
      (parsed.scheme != "s3" && parsed.scheme != "webhdfs" && parsed.scheme != "swebhdfs")) {
    return malformed("starts with none of s3://, webhdfs:// and swebhdfs://");
  }
  url.remove_prefix(mark + 3);
  if (url.find_first_of("?#") != std::string_view::npos)
    return malformed("has a query, but settings and tokens belong in the environment");
  const std::string_view authority = url.substr(0, url.find('/'));
  // A secret key may hold a slash, so the '@' may come after what looks like the host.
  const size_t at = (parsed.scheme == "s3" ? url : authority).rfind('@');
  if (at != std::string_view::npos && authority.find(':') < at)
    return malformed("has a password, but credentials belong in the environment");

  std::string_view path = url.substr(std::min(url.size(), authority.size() + 1));
  while (path.ends_with('/')) path.remove_suffix(1);
  parsed.path = path;
  const std::string wrapped = "/" + parsed.path + "/";
  for (const char* step : {"//", "/./", "/../"}) {
    if (!path.empty() && wrapped.find(step) != std::string::npos)
      return malformed("has '//', '.' or '..' in its path");
  }
  if (printable(path) != path) return malformed("has a backslash or an unprintable character");

  if (parsed.scheme != "s3") {
    TRY(parse_name_nodes(authority, parsed));
  } else if (is_word(authority, "._-") && is_word(authority.substr(0, 1), "")) {
    parsed.hosts.emplace_back(authority);
  } else {
    return malformed("has a bad bucket name (a server's address belongs in AWS_ENDPOINT_URL)");
  }
  return parsed;
}

bool is_word(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
           others.find(c) != std::string_view::npos;
  });
}

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string out;
  for (const char& c : text) {
    if (is_word({&c, 1}, "-._~") || kept.find(c) != std::string_view::npos) {
      out += c;
    } else {
      out += fmt::format("%{:02X}", static_cast<uint8_t>(c));
    }
  }
  return out;
}

}  // namespace packfs

#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace packfs {

struct StoreUrl {
  std::string scheme;              // s3, webhdfs or swebhdfs
  std::string user;                // may be empty
  std::vector<std::string> hosts;  // the bucket, or each NameNode as HOST:PORT
  std::string path;                // with no slash at either end; taken literally, not decoded

  std::string text() const;
  // The path of an object or folder of the store.
  std::string path_of(std::string_view name) const;
};

// Fails with EINVAL, and repeats nothing of `url`, which may hold a secret.
Result<StoreUrl> parse_store_url(std::string_view url);

// Whether it is not empty, and has only ASCII letters, digits and `others`.
bool is_word(std::string_view text, std::string_view others);

// Keeps RFC 3986's unreserved characters, and those in `kept`.
std::string percent_encode(std::string_view text, std::string_view kept = "");

}  // namespace packfs

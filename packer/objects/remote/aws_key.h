#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace packfs {

struct AwsKey {
  std::string id, secret, session_token;
  std::optional<int64_t> expiry;  // in seconds since 1970

  bool operator==(const AwsKey&) const = default;
};

// The key, if it can sign, with `expiration` unless that is empty. Fails with EACCES and an error
// that names `source`, but nothing of the key.
Result<AwsKey> checked_key(AwsKey key, std::string_view source, std::string_view expiration = "");

}  // namespace packfs

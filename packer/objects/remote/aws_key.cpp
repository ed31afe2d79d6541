#include "packer/objects/remote/aws_key.h"

#include "base/calendar.h"

namespace packfs {

Result<AwsKey> checked_key(AwsKey key, std::string_view source, std::string_view expiration) {
  if (key.id.empty() || key.secret.empty())
    return fail(EACCES, "{} must give both an access key id and a secret access key", source);
  // They go into headers.
  if ((key.id + key.secret + key.session_token).find_first_of("\r\n") != std::string::npos)
    return fail(EACCES, "a credential in {} has a line break", source);
  if (expiration.empty()) return key;
  const auto time = parse_time(expiration, system_time());
  if (!time || !*time) return fail(EACCES, "the Expiration in {} is not an ISO 8601 time", source);
  key.expiry = (*time)->seconds;
  return key;
}

}  // namespace packfs

#pragma once

// AWS's Security Token Service, which gives the temporary key of a role.

#include <string>
#include <string_view>

#include "packer/objects/remote/aws_key.h"
#include "packer/objects/remote/http.h"

namespace packfs {

// All but `arn` may be empty.
struct AwsRole {
  std::string arn, session_name, external_id, duration_seconds;
  std::string web_token_file;  // proves the right to the role, instead of a key
};

struct StsEndpoint {
  std::string url;  // with no trailing slash
  std::string region;
};

// Signs with `key`, unless the role has a web token, whose file is read anew. Fails with EACCES if
// the role is refused. Errors hold no secret.
Result<AwsKey> assume_role(Http& http, const StsEndpoint& sts, const AwsRole& role,
                           const AwsKey& key);

Result<AwsKey> parse_sts_reply(std::string_view xml);

}  // namespace packfs

#pragma once

// AWS Signature Version 4. libcurl can sign too, but 8.14 to 8.18 get a `+` in a query wrong.

#include <string>
#include <string_view>

#include "packer/objects/remote/aws_key.h"
#include "packer/objects/remote/http.h"

namespace packfs {

// Adds the headers that sign `request` for now. Its URL must be in the canonical form: with a path,
// percent-encoded, and with a sorted query in which every parameter has its `=`. The names of its
// headers must be in lower case, and it must have no `body_file`.
void sign_for_aws(HttpRequest& request, const AwsKey& key, const std::string& region,
                  const std::string& service);

}  // namespace packfs

#pragma once

// The roles that a profile asks for, through its role_arn and source_profile.

#include <string>
#include <vector>

#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/aws_sts.h"

namespace packfs {

struct RoleChain {
  // Each is assumed with the key of the one before. May be empty.
  std::vector<AwsRole> roles;
  // The profile that gives the first key, unless the first role has a web token.
  std::string profile;
  AwsProfile::Keys keys;
};

// Reads the files anew, and contacts nothing.
Result<RoleChain> read_role_chain(const AwsProfile& profile);

}  // namespace packfs

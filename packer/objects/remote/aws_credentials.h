#pragma once

#include <string>

#include "packer/objects/remote/aws_key.h"
#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/aws_roles.h"
#include "packer/objects/remote/http.h"
#include "packer/objects/remote/renewed.h"

namespace packfs {

// The key that the variables and the profile lead to (docs/backends.md). It is loaded at first use
// and again before it expires. The only server that is ever asked is STS, for a role. Thread-safe.
class AwsCredentials {
 public:
  // STS is asked in the region of `s3`, and with its certificate authorities.
  AwsCredentials(AwsProfile profile, const S3Endpoint& s3, const RemoteOptions& options);

  // Fails with EACCES, with EIO if STS cannot be reached, or with ECANCELED.
  Result<AwsKey> get();
  // Makes `get` load again, unless that has happened since it gave `refused`.
  void distrust(const AwsKey& refused) { key_.distrust(refused); }

 private:
  Result<RoleChain> choose_chain() const;
  Result<AwsKey> load();

  const AwsProfile profile_;
  const std::string region_;
  const RemoteOptions options_;
  const AwsKey variables_key_;
  const AwsRole variables_role_;
  Http sts_;
  Renewed<AwsKey> key_;
};

}  // namespace packfs

#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/connect.h"

namespace packfs {

struct AwsKey {
  std::string id, secret, session_token;
  std::optional<int64_t> expiry;  // in seconds since 1970

  bool operator==(const AwsKey&) const = default;
};

// What a credential_process prints. Errors repeat none of it.
Result<AwsKey> parse_process_output(std::string_view json);

// The key from the variables, the profile files or their credential_process. It is loaded at first
// use and again before it expires. No network address is ever asked. Thread-safe.
class AwsCredentials {
 public:
  AwsCredentials(AwsProfile profile, RemoteOptions options);

  // Fails with EACCES, or ECANCELED.
  Result<AwsKey> get();
  // Makes `get` load again, unless that has happened since it gave `refused`.
  void distrust(const AwsKey& refused);

 private:
  Result<AwsKey> load() const;

  const AwsProfile profile_;
  const RemoteOptions options_;
  const AwsKey from_variables_;

  std::mutex mutex_;
  std::condition_variable loaded_;
  bool loading_ = false;
  uint64_t loads_ = 0;
  Result<AwsKey> key_ = fail(EACCES);
  int64_t renew_at_ = 0;
};

}  // namespace packfs

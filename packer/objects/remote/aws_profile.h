#pragma once

// AWS's variables and profile files (docs/backends.md).

#include <map>
#include <string>

#include "base/result.h"

namespace packfs {

// A nested key is "OUTER.INNER".
using AwsSection = std::map<std::string, std::string>;

// By section. Errors give a line's number, never its text.
Result<std::map<std::string, AwsSection>> parse_aws_file(std::string_view text);

// The profile that the environment chose when this was made.
class AwsProfile {
 public:
  struct Keys {
    AwsSection credentials;  // from the credentials file
    AwsSection config;       // from the config file, with those of its services section

    // "" if neither has it.
    std::string get(const std::string& key) const;
  };

  AwsProfile();

  const std::string& name() const { return name_; }
  // Reads the files anew.
  Result<Keys> read() const { return read(name_); }
  // The same for another profile in them.
  Result<Keys> read(const std::string& profile) const;

 private:
  std::string name_, credentials_path_, config_path_;
};

struct S3Endpoint {
  std::string bucket_url;  // with no trailing slash
  std::string region;
  std::string ca_bundle;  // may be empty
};

Result<S3Endpoint> find_s3_endpoint(const AwsProfile& profile, const std::string& bucket);

// With no trailing slash.
Result<std::string> find_sts_url(const AwsProfile& profile, const std::string& region);

}  // namespace packfs

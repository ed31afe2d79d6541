#include "packer/objects/remote/aws_credentials.h"

#include "base/text.h"
#include "packer/objects/remote/aws_process.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

AwsKey key_in(AwsSection section) {
  return {section["aws_access_key_id"], section["aws_secret_access_key"],
          section["aws_session_token"]};
}

Result<AwsKey> key_of_profile(const std::string& name, const AwsProfile::Keys& keys,
                              const RemoteOptions& options) {
  const std::string source = fmt::format("the AWS profile '{}'", printable(name));
  for (const char* key : {"sso_session", "sso_start_url"}) {
    if (keys.get(key).empty()) continue;
    return fail(EACCES,
                "{} has {}, which is not supported; use another profile with 'credential_process = "
                "aws configure export-credentials --profile {}'",
                source, key, printable(name));
  }
  if (keys.credentials.contains("aws_access_key_id"))
    return checked_key(key_in(keys.credentials), source);
  if (const std::string command = keys.get("credential_process"); !command.empty()) {
    Result<AwsKey> key = key_from_process(command, options);
    if (key || key.failed_with(ECANCELED)) return key;
    return fail(EACCES, "the credential_process of {} failed: {}", source, key.error().message);
  }
  if (keys.config.contains("aws_access_key_id")) return checked_key(key_in(keys.config), source);
  return fail(EACCES,
              "there are no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
              "put keys, a role_arn or a credential_process in {}",
              source);
}

}  // namespace

AwsCredentials::AwsCredentials(AwsProfile profile, const S3Endpoint& s3,
                               const RemoteOptions& options)
    : profile_(std::move(profile)),
      region_(s3.region),
      options_(options),
      variables_key_{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                     variable("AWS_SESSION_TOKEN")},
      variables_role_{.arn = std::string(trim(variable("AWS_ROLE_ARN"))),
                      .session_name = std::string(trim(variable("AWS_ROLE_SESSION_NAME"))),
                      .web_token_file = anchored(variable("AWS_WEB_IDENTITY_TOKEN_FILE"))},
      sts_(options, s3.ca_bundle) {}

Result<AwsKey> AwsCredentials::get() {
  return key_.get([this] {
    Result<AwsKey> key = load();
    // Trouble with a profile's file must not pass for that of an object.
    if (!key && !key.failed_with(EIO) && !key.failed_with(ECANCELED)) key.error().code = EACCES;
    return key;
  });
}

Result<RoleChain> AwsCredentials::choose_chain() const {
  RoleChain chain = TRY(read_role_chain(profile_));
  const bool profile_suffices = !chain.roles.empty() ||
                                !chain.keys.get("aws_access_key_id").empty() ||
                                !chain.keys.get("credential_process").empty();
  if (profile_suffices || variables_role_.web_token_file.empty()) return chain;
  if (variables_role_.arn.empty())
    return fail(EACCES, "AWS_WEB_IDENTITY_TOKEN_FILE is set, but AWS_ROLE_ARN is not");
  return RoleChain{.roles = {variables_role_}};
}

Result<AwsKey> AwsCredentials::load() {
  if (!variables_key_.id.empty() || !variables_key_.secret.empty())
    return checked_key(variables_key_, "the environment");
  const RoleChain chain = TRY(choose_chain());
  AwsKey key;
  if (chain.roles.empty() || chain.roles[0].web_token_file.empty())
    key = TRY(key_of_profile(chain.profile, chain.keys, options_));
  if (chain.roles.empty()) return key;
  const StsEndpoint endpoint{TRY(find_sts_url(profile_, region_)), region_};
  for (const AwsRole& role : chain.roles) key = TRY(assume_role(sts_, endpoint, role, key));
  return key;
}

}  // namespace packfs

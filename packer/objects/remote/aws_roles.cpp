#include "packer/objects/remote/aws_roles.h"

#include <set>

#include "base/text.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

// Errors go on from the profile's name.
Result<AwsRole> role_in(const AwsProfile::Keys& keys) {
  if (!keys.get("credential_source").empty()) {
    return fail(EINVAL,
                "has credential_source, which is not supported, since packfs asks no "
                "metadata service; use source_profile or credential_process");
  }
  if (keys.get("source_profile").empty() == keys.get("web_identity_token_file").empty())
    return fail(EINVAL,
                "has role_arn, and so needs either source_profile or web_identity_token_file");
  if (!keys.get("mfa_serial").empty())
    return fail(EINVAL,
                "has mfa_serial, but packfs cannot ask for a code; use a credential_process");
  const std::string duration = keys.get("duration_seconds");
  if (!duration.empty() && !parse_number(duration))
    return fail(EINVAL, "has a duration_seconds that is not a number");
  return AwsRole{keys.get("role_arn"), keys.get("role_session_name"), keys.get("external_id"),
                 duration, anchored(keys.get("web_identity_token_file"))};
}

}  // namespace

Result<RoleChain> read_role_chain(const AwsProfile& profile) {
  RoleChain chain{.profile = profile.name()};
  for (std::set<std::string> seen;; chain.profile = chain.keys.get("source_profile")) {
    chain.keys = TRY(profile.read(chain.profile));
    // A source that has keys gives those, so a profile can be its own source.
    const bool gives_keys = !chain.roles.empty() && !chain.keys.get("aws_access_key_id").empty();
    if (gives_keys || chain.keys.get("role_arn").empty()) return chain;
    Result<AwsRole> role = role_in(chain.keys);
    if (!seen.insert(chain.profile).second)
      role = fail(EINVAL, "has a source_profile that leads back to it");
    if (!role)
      return fail(EINVAL, "the AWS profile '{}' {}", printable(chain.profile),
                  role.error().message);
    chain.roles.insert(chain.roles.begin(), *role);
    if (!role->web_token_file.empty()) return chain;
  }
}

}  // namespace packfs

#include "packer/objects/remote/aws_sts.h"

#include <pugixml.hpp>

#include <map>

#include "packer/objects/remote/aws_signature.h"
#include "packer/objects/remote/environment.h"
#include "packer/objects/remote/url.h"

namespace packfs {
namespace {

// In the body, since servers and proxies log a query.
std::string form_for(const AwsRole& role, const std::string& web_token) {
  const std::map<std::string, std::string> fields{
      {"Action", web_token.empty() ? "AssumeRole" : "AssumeRoleWithWebIdentity"},
      {"RoleArn", role.arn},
      {"RoleSessionName", first_of({role.session_name, "packfs"})},
      {"DurationSeconds", role.duration_seconds},
      {"ExternalId", web_token.empty() ? role.external_id : ""},
      {"WebIdentityToken", web_token}};
  std::string form = "Version=2011-06-15";
  for (const auto& [name, value] : fields) {
    if (!value.empty()) form += "&" + name + "=" + percent_encode(value);
  }
  return form;
}

Failure sts_refusal(const HttpReply& reply, const std::vector<std::string>& secrets) {
  pugi::xml_document xml;
  xml.load_buffer(reply.body.data(), reply.body.size());
  const pugi::xml_node error = xml.select_node("//Error").node();
  const std::string code = error.child_value("Code");
  const bool passing = reply.transient() || code == "Throttling" || code == "IDPCommunicationError";
  return fail(passing ? kTransient : EACCES, "HTTP {} {}", reply.status,
              quote_server(code + " " + error.child_value("Message"), secrets));
}

}  // namespace

Result<AwsKey> assume_role(Http& http, const StsEndpoint& sts, const AwsRole& role,
                           const AwsKey& key) {
  const auto attempt = [&](Http::Call& call) -> Result<AwsKey> {
    std::string web_token;
    if (!role.web_token_file.empty())
      web_token = TRY(read_secret(role.web_token_file, "the web identity token"));
    const std::string form = form_for(role, web_token);
    HttpRequest request{.method = "POST",
                        .url = sts.url + "/",
                        .headers = {"content-type: application/x-www-form-urlencoded"},
                        .body = form,
                        .most_reply_bytes = kMiB};
    if (web_token.empty()) sign_for_aws(request, key, sts.region, "sts");
    const HttpReply reply = TRY(call.send(request));
    if (reply.ok()) return parse_sts_reply(reply.body);
    return sts_refusal(reply, {web_token, key.session_token, key.secret, key.id});
  };
  return http.fetch<AwsKey>(fmt::format("assume the role {} at {}", printable(role.arn), sts.url),
                            attempt);
}

Result<AwsKey> parse_sts_reply(std::string_view xml) {
  pugi::xml_document document;
  if (!document.load_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_trim_pcdata))
    return fail(kTransient, "the reply is not whole XML");
  const pugi::xml_node found = document.select_node("/*/*/Credentials").node();
  return checked_key({found.child_value("AccessKeyId"), found.child_value("SecretAccessKey"),
                      found.child_value("SessionToken")},
                     "the reply", found.child_value("Expiration"));
}

}  // namespace packfs

#include "packer/objects/remote/aws_process.h"
#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/aws_sts.h"
#include "packer/objects/remote/hdfs_login.h"
#include "packer/objects/remote/http.h"
#include "tests/fuzz/targets.h"

namespace packfs::fuzz {

void remote(Input& input) {
  const std::string scheme = input.PickValueInArray({"", "s3://", "webhdfs://", "swebhdfs://"});
  const std::string text = input.ConsumeRemainingBytesAsString();
  if (const auto url = canonical_url(scheme + text)) {
    require(is_url(*url) && canonical_url(*url).value_or("") == *url, "a canonical URL is stable");
    require(!url->ends_with('/') && url->find('?') == std::string::npos, "it has a plain end");
  }
  std::ignore = parse_aws_file(text);
  if (const auto key = parse_process_output(text))
    require(key->session_token.find('\n') == std::string::npos, "a token is one header");
  if (const auto key = parse_sts_reply(text))
    require(key->session_token.find('\n') == std::string::npos, "a token is one header");
  std::ignore = choose_token(text, {"host:1"});
  require(quote_server(text, {"KEY"}).find("KEY") == std::string::npos, "a secret is hidden");
}

}  // namespace packfs::fuzz

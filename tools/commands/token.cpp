#include "packer/objects/remote/url.h"
#include "packer/objects/remote/webhdfs_client.h"
#include "tools/commands/commands.h"

namespace packfs {
namespace {

Result<int> run_token(const Arguments& arguments, Console& console) {
  const StoreUrl url = TRY(as_usage(parse_store_url(arguments.get("URL"))));
  if (url.scheme == "s3") return fail(kWrongUsage, "only HDFS has delegation tokens");
  WebHdfsClient client(url, {});
  const std::string token =
      TRY(client.http().fetch<std::string>("get a token for " + url.text(), [&](Http::Call& call) {
        return client.token_for_others(call);
      }));
  if (token.empty()) {
    console.complain("warning: the cluster does not ask for Kerberos, so it needs no token");
    return 0;
  }
  for (const std::string& server : url.hosts) TRY(console.print(server + "=" + token + "\n"));
  return 0;
}

}  // namespace

Command token_command() {
  return {.name = "token",
          .summary = "Print a secret token that lets another process use a secured HDFS as you",
          .example = "packfs token webhdfs://namenode.example.org/data",
          .parameters = {{Parameter::Kind::kRequired, "URL", "any path on the cluster"}},
          .alone = run_token};
}

}  // namespace packfs

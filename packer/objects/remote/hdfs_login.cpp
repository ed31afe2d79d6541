#include "packer/objects/remote/hdfs_login.h"

#include <algorithm>

#include "base/text.h"
#include "packer/objects/remote/environment.h"
#include "packer/objects/remote/url.h"

namespace packfs {

bool is_token(std::string_view text) { return is_word(text, "-_=+/"); }

Result<std::string> choose_token(std::string_view text, const std::vector<std::string>& servers) {
  if (is_token(text)) return std::string(text);
  std::string chosen;
  for (const std::string_view line : lines_of(text)) {
    for (const std::string_view word : split(line, ' ')) {
      const std::string server = lower_case(word.substr(0, word.find('=')));
      const std::string_view token = word.substr(std::min(word.size(), server.size() + 1));
      if (server.find(':') == std::string::npos || !is_token(token))
        return fail(EACCES, "holds neither a delegation token in its URL form nor HOST:PORT=TOKEN");
      if (std::ranges::count(servers, server) > 0) chosen = token;
    }
  }
  return chosen;
}

HdfsLogin::HdfsLogin(std::vector<std::string> servers)
    : servers_(std::move(servers)),
      given_(trim(variable("PACKFS_HDFS_TOKEN"))),
      given_file_(given_.empty() ? anchored(variable("PACKFS_HDFS_TOKEN_FILE")) : "") {}

Result<HttpReply> HdfsLogin::run(const Exchange& exchange, const Issue& issue) {
  const std::string given = TRY(given_token());
  Result<HttpReply> reply = given.empty() ? with_own_token(exchange, issue) : exchange(given);
  if (!reply.failed_with(kLoginNeeded)) return reply;
  return fail(EACCES, "the delegation token is refused: {}", reply.error().message);
}

// The file is read each time, so that it can be replaced before its token expires.
Result<std::string> HdfsLogin::given_token() const {
  const char* setting = given_file_.empty() ? "PACKFS_HDFS_TOKEN" : "PACKFS_HDFS_TOKEN_FILE";
  std::string text = given_;
  if (!given_file_.empty()) text = TRY(read_secret(given_file_, setting));
  Result<std::string> token = choose_token(text, servers_);
  if (!token) return fail(EACCES, "{} {}", setting, token.error().message);
  return token;
}

Result<HttpReply> HdfsLogin::with_own_token(const Exchange& exchange, const Issue& issue) {
  const auto load = [&]() -> Result<Token> { return Token{TRY(issue())}; };
  Token token;
  if (secured_) token = TRY(own_.get(load));
  Result<HttpReply> reply = exchange(token.text);
  if (!reply.failed_with(kLoginNeeded)) return reply;
  secured_ = true;
  own_.distrust(token);
  token = TRY(own_.get(load));
  return exchange(token.text);
}

}  // namespace packfs

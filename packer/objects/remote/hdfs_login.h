#pragma once

// Which delegation token goes with a request to HDFS.
//
// Kerberos only serves to get a token. A NameNode that is shown a ticket with every request makes a
// new token for each redirect to a DataNode, and keeps them all in memory for a day.

#include <atomic>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packer/objects/remote/http.h"
#include "packer/objects/remote/renewed.h"

namespace packfs {

// The code of an Error that says the server asks for Kerberos, or no longer accepts the token.
inline constexpr int kLoginNeeded = EKEYEXPIRED;

// Whether it has the form that tokens have in a URL.
bool is_token(std::string_view text);

// `text` is one token, or words HOST:PORT=TOKEN. Gives "" if those name none of `servers`.
Result<std::string> choose_token(std::string_view text, const std::vector<std::string>& servers);

// Thread-safe.
class HdfsLogin {
 public:
  // Sends requests with this token, or with the user's name if it is empty.
  using Exchange = std::function<Result<HttpReply>(const std::string& token)>;
  using Issue = std::function<Result<std::string>()>;

  // For the NameNodes at `servers`, each HOST:PORT.
  explicit HdfsLogin(std::vector<std::string> servers);

  // Runs `exchange` with the token that the environment gives. Without one, kLoginNeeded makes it
  // `issue` a token, keep that, and run `exchange` once more. It never returns that code.
  Result<HttpReply> run(const Exchange& exchange, const Issue& issue);

 private:
  struct Token {
    std::string text;
    std::optional<int64_t> expiry;  // which a NameNode does not tell

    bool operator==(const Token&) const = default;
  };

  Result<std::string> given_token() const;
  Result<HttpReply> with_own_token(const Exchange& exchange, const Issue& issue);

  const std::vector<std::string> servers_;
  const std::string given_, given_file_;
  std::atomic<bool> secured_ = false;
  Renewed<Token> own_;
};

}  // namespace packfs

#include "tools/client/secrets.h"

#include <fcntl.h>

#include "base/disk.h"
#include "base/text.h"
#include "packer/interchange/stream.h"
#include "packer/objects/remote/environment.h"
#include "tools/cli/arguments.h"
#include "tools/client/control_client.h"
#include "tools/client/target.h"

namespace packfs {
namespace {

// It may be a pipe.
Result<std::string> read_secret_file(const std::string& path) {
  constexpr uint64_t kMostBytes = 64 * kKiB;
  if (age::has_secret(path))
    return fail(kWrongUsage,
                "name a file that holds the identity, as others can read a command line");
  const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail_errno("read", path);
  Meter uncounted({}, 0);
  auto text = FileStream(file.get(), std::nullopt, uncounted).take_up_to(kMostBytes + 1);
  if (!text)
    return fail(text.error().code, "cannot read {}: {}", printable(path), text.error().message);
  if (text->size() > kMostBytes) return fail(EINVAL, "{} is too long for a key", printable(path));
  return text;
}

Status add_identities(const std::string& origin, std::string_view text, age::Secrets& secrets) {
  const auto identities = age::Identity::parse_all(text);
  if (!identities)
    return fail(EINVAL, "cannot use {}: {}", printable(origin), identities.error().message);
  std::ranges::copy(*identities, back_inserter(secrets.identities));
  return {};
}

Result<std::string> read_passphrase(const std::string& path) {
  const std::string text = TRY(read_secret_file(path));
  if (is_utf16(text)) return fail(EINVAL, "{} is UTF-16; save it as UTF-8", printable(path));
  std::vector<std::string_view> lines = lines_of(text);
  std::erase(lines, "");
  if (lines.size() != 1)
    return fail(EINVAL, "{} must hold the passphrase, on one line", printable(path));
  return std::string(lines[0]);
}

}  // namespace

Result<age::Secrets> read_secrets(const std::vector<std::string>& identity_files,
                                  const std::vector<std::string>& passphrase_files) {
  age::Secrets secrets;
  for (const std::string& path : identity_files)
    TRY(add_identities(path, TRY(read_secret_file(path)), secrets));
  if (passphrase_files.size() > 1) return fail(kWrongUsage, "give one file with a passphrase");
  if (!passphrase_files.empty()) secrets.passphrase = TRY(read_passphrase(passphrase_files[0]));
  return secrets;
}

Result<age::Secrets> secrets_in(const std::string& identity, const std::string& origin) {
  if (!age::has_secret(identity)) return read_secrets({identity}, {});
  age::Secrets secrets;
  TRY(add_identities(origin, identity, secrets));
  return secrets;
}

Result<age::Secrets> secrets_of_environment() {
  if (const std::string identity = variable("PACKFS_IDENTITY"); !identity.empty())
    return secrets_in(identity, "PACKFS_IDENTITY");
  const auto credential = [directory = variable("CREDENTIALS_DIRECTORY")](const std::string& name) {
    const std::string path = directory + "/" + name;
    return !directory.empty() && system_disk().exists(path) ? std::vector{path}
                                                            : std::vector<std::string>();
  };
  return read_secrets(credential("packfs.identity"), credential("packfs.passphrase"));
}

std::optional<age::Identity> key_from_daemon(const std::string& name) {
  Transcript answer;
  if (const auto store = store_of(name))
    std::ignore = run_in_daemon(*store, encode(Arguments{"key", {{"ACTION", "export"}}}), answer);
  const auto identities = age::Identity::parse_all(answer.text);
  return identities ? std::optional(identities->front()) : std::nullopt;
}

Failure no_store_to_unlock(const std::string& store) {
  return fail(ENOENT,
              "a key was given, but {} is no store, and a new one would not be encrypted; make it "
              "with 'packfs init' first",
              printable(store));
}

Failure nothing_to_unlock(const std::string& store) {
  return fail(EINVAL,
              "a key was given, but {} is not encrypted; leave the key out to write to it as it is",
              printable(store));
}

}  // namespace packfs

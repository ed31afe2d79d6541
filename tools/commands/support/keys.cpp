#include "tools/commands/support/keys.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/process.h"
#include "packer/interchange/stream.h"
#include "packer/objects/remote/environment.h"
#include "tools/daemon/control.h"

namespace packfs {
namespace {

bool key_was_named = false;

// It may be a pipe.
Result<std::string> read_secret_file(const std::string& path) {
  constexpr uint64_t kMostBytes = 64 * kKiB;
  if (age::has_secret(path))
    return fail(kWrongUsage,
                "name a file that holds the identity, as others can read a command line");
  forbid_core_dumps();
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

Result<age::Secrets> read_secrets(const std::vector<std::string>& identity_files,
                                  const std::vector<std::string>& passphrase_files) {
  age::Secrets secrets;
  for (const std::string& path : identity_files)
    TRY(add_identities(path, TRY(read_secret_file(path)), secrets));
  if (passphrase_files.size() > 1) return fail(kWrongUsage, "give one file with a passphrase");
  if (!passphrase_files.empty()) secrets.passphrase = TRY(read_passphrase(passphrase_files[0]));
  return secrets;
}

Result<age::Secrets> secrets_of_environment() {
  const std::string identity = variable("PACKFS_IDENTITY");
  if (age::has_secret(identity)) {
    forbid_core_dumps();
    age::Secrets secrets;
    TRY(add_identities("PACKFS_IDENTITY", identity, secrets));
    return secrets;
  }
  if (!identity.empty()) return read_secrets({identity}, {});
  const auto credential = [directory = variable("CREDENTIALS_DIRECTORY")](const std::string& name) {
    const std::string path = directory + "/" + name;
    return !directory.empty() && system_disk().exists(path) ? std::vector{path}
                                                            : std::vector<std::string>();
  };
  return read_secrets(credential("packfs.identity"), credential("packfs.passphrase"));
}

std::optional<std::string> ask_terminal(const std::string& prompt, bool twice) {
  std::string typed(1024, '\0');
  // Without a terminal, OpenSSL would read standard input.
  if (isatty(STDERR_FILENO) == 0 || !Descriptor(open("/dev/tty", O_RDWR | O_CLOEXEC)))
    return std::nullopt;
  forbid_core_dumps();
  if (EVP_read_pw_string_min(typed.data(), 1, static_cast<int>(typed.size()) - 1, prompt.c_str(),
                             twice ? 1 : 0) != 0)
    return std::nullopt;
  return typed.substr(0, typed.find('\0'));
}

class Transcript final : public Console {
 public:
  Status print(std::string_view more) override {
    text += more;
    return {};
  }
  void complain(std::string_view /*line*/) override {}
  void show_progress(std::string_view /*line*/) override {}
  bool interrupted() override { return false; }

  std::string text;
};

std::optional<age::Identity> ask_daemon(const std::string& name) {
  forbid_core_dumps();
  Transcript answer;
  if (const auto store = store_of(name))
    std::ignore = run_in_daemon(*store, encode(Arguments{"key", {{"ACTION", "export"}}}), answer);
  const auto identities = age::Identity::parse_all(answer.text);
  return identities ? std::optional(identities->front()) : std::nullopt;
}

}  // namespace

Status load_keys(const Arguments& arguments) {
  const age::Secrets named =
      TRY(read_secrets(arguments.all(kIdentity.name), arguments.all(kPassphraseFile.name)));
  key_was_named = !named.empty();
  process_keyring().sources() = {
      named.empty() ? secrets_of_environment() : named, ask_daemon, [](const std::string& store) {
        return ask_terminal(fmt::format("Passphrase of {}: ", printable(store)), /*twice=*/false);
      }};
  return {};
}

Status load_keys(const MountOptions& options) {
  const age::Secrets named = TRY(read_secrets(options.identity_files, options.passphrase_files));
  key_was_named = key_was_named || !named.empty();
  if (!named.empty()) process_keyring().sources().given = named;
  return {};
}

Result<KeyUsers> KeyUsers::named_by(const Arguments& arguments, bool takes_given_passphrase) {
  KeyUsers users;
  for (const std::string& typed : arguments.all(kRecipient.name))
    users.recipients.push_back(TRY(as_usage(age::Recipient::parse(typed))).text());
  if (arguments.has(kNewPassphraseFile.name)) {
    users.passphrase = TRY(read_secrets({}, arguments.all(kNewPassphraseFile.name))).passphrase;
  } else if (arguments.has(kAskPassphrase.name)) {
    users.passphrase = ask_terminal("New passphrase: ", /*twice=*/true);
    if (!users.passphrase) return fail(EINVAL, "no passphrase was typed twice alike on a terminal");
  } else if (takes_given_passphrase && arguments.has(kPassphraseFile.name)) {
    users.passphrase = TRY(process_keyring().sources().given).passphrase;
  }
  return users;
}

Result<KeyFiles> KeyUsers::files_for(const StoreKey& key) const {
  KeyFiles files;
  for (const std::string& recipient : recipients)
    files[recipient] = key_file_for(key, TRY(age::Recipient::parse(recipient)));
  if (passphrase) files["passphrase"] = key_file_with_passphrase(key, *passphrase);
  return files;
}

Result<std::optional<NewKey>> KeyUsers::make_key() const {
  if (empty()) return std::optional<NewKey>();
  forbid_core_dumps();
  NewKey made;
  made.files = TRY(files_for(*made.key));
  process_keyring().remember(made.key);
  return std::optional(std::move(made));
}

Failure no_store_to_unlock(const std::string& store) {
  return fail(ENOENT,
              "a key was given, but {} is no store, and a new one would not be encrypted; make it "
              "with 'packfs init' first",
              printable(store));
}

Status check_no_key_is_meant(const std::string& store) {
  if (!process_keyring().was_given_any() ||
      (!key_was_named && !variable("PACKFS_IDENTITY").empty()))
    return {};
  return fail(EINVAL,
              "a key was given, but {} is not encrypted; leave the key out to write to it as it is",
              printable(store));
}

}  // namespace packfs

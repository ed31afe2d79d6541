#include "tools/commands/support/keys.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/process.h"
#include "packer/interchange/stream.h"
#include "packer/objects/remote/environment.h"
#include "tools/client/secrets.h"
#include "tools/daemon/control.h"

namespace packfs {
namespace {

bool key_was_named = false;

Result<age::Secrets> read_guarded(const std::vector<std::string>& identity_files,
                                  const std::vector<std::string>& passphrase_files) {
  if (!identity_files.empty() || !passphrase_files.empty()) forbid_core_dumps();
  return read_secrets(identity_files, passphrase_files);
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

}  // namespace

Status load_keys(const Arguments& arguments) {
  const age::Secrets named =
      TRY(read_guarded(arguments.all(kIdentity.name), arguments.all(kPassphraseFile.name)));
  key_was_named = !named.empty();
  process_keyring().sources() = {
      named.empty() ? secrets_of_environment() : named,
      [](const std::string& store) {
        forbid_core_dumps();
        return key_from_daemon(store);
      },
      [](const std::string& store) {
        return ask_terminal(fmt::format("Passphrase of {}: ", printable(store)), /*twice=*/false);
      }};
  if (process_keyring().was_given_any()) forbid_core_dumps();
  return {};
}

Status load_keys(const MountOptions& options) {
  const age::Secrets named = TRY(read_guarded(options.identity_files, options.passphrase_files));
  key_was_named = key_was_named || !named.empty();
  if (!named.empty()) process_keyring().sources().given = named;
  return {};
}

Result<KeyUsers> KeyUsers::named_by(const Arguments& arguments, bool takes_given_passphrase) {
  KeyUsers users;
  for (const std::string& typed : arguments.all(kRecipient.name))
    users.recipients.push_back(TRY(as_usage(age::Recipient::parse(typed))).text());
  if (arguments.has(kNewPassphraseFile.name)) {
    users.passphrase = TRY(read_guarded({}, arguments.all(kNewPassphraseFile.name))).passphrase;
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

Status check_no_key_is_meant(const std::string& store) {
  if (!process_keyring().was_given_any() ||
      (!key_was_named && !variable("PACKFS_IDENTITY").empty()))
    return {};
  return nothing_to_unlock(store);
}

}  // namespace packfs

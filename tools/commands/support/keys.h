#pragma once

// How the command line comes by keys, and makes new ones.

#include "tools/client/secrets.h"
#include "tools/commands/support/command.h"

namespace packfs {

// Every command takes these two.
inline const Parameter kIdentity{Parameter::Kind::kOption, "--identity",
                                 "an age identity that opens an encrypted store", "FILE"};
inline const Parameter kPassphraseFile{Parameter::Kind::kOption, "--passphrase-file",
                                       "the passphrase of an encrypted store", "FILE"};

inline const Parameter kRecipient{Parameter::Kind::kOption, "--recipient",
                                  "let the holder of this age key open it", "age1..."};
inline const Parameter kNewPassphraseFile{Parameter::Kind::kOption, "--new-passphrase-file",
                                          "let this passphrase open it", "FILE"};
inline const Parameter kAskPassphrase{Parameter::Kind::kFlag, "--ask-passphrase",
                                      "let a passphrase open it, and ask for that"};

// Fills the process's keyring from the arguments, or else PACKFS_IDENTITY or systemd's credentials.
// With none of those it will ask the store's daemon, and then the terminal.
Status load_keys(const Arguments& arguments);
// Adds the keys that the options of a mount name.
Status load_keys(const MountOptions& options);

// Who is to open a store.
struct KeyUsers {
  std::vector<std::string> recipients;
  std::optional<std::string> passphrase;
  PACKFS_FIELDS(recipients, passphrase)

  // With `takes_given_passphrase`, that of --passphrase-file is a new one too.
  static Result<KeyUsers> named_by(const Arguments& arguments, bool takes_given_passphrase);
  bool empty() const { return recipients.empty() && !passphrase; }
  // Each is named after its recipient, or "passphrase".
  Result<KeyFiles> files_for(const StoreKey& key) const;
  // Nothing if there is nobody. The process's keyring knows it.
  Result<std::optional<NewKey>> make_key() const;
};

// Refuses a plain store for new files if a key was given. A key that is only in PACKFS_IDENTITY may
// be meant for other stores.
Status check_no_key_is_meant(const std::string& store);

}  // namespace packfs

#pragma once

#include <optional>
#include <vector>

#include "base/result.h"
#include "packer/engine/storage/keyring.h"

namespace packfs {

// Where a program finds the keys of encrypted stores. A file may be a pipe, and - is standard
// input.

Result<age::Secrets> read_secrets(const std::vector<std::string>& identity_files,
                                  const std::vector<std::string>& passphrase_files);
// `identity` is one, or names a file. `origin` is for messages.
Result<age::Secrets> secrets_in(const std::string& identity, const std::string& origin);
// Those of PACKFS_IDENTITY, or else systemd's credentials.
Result<age::Secrets> secrets_of_environment();
// The store's own key, if it is mounted and its daemon tells this user.
std::optional<age::Identity> key_from_daemon(const std::string& name);

// For a writer that was given a key, and finds no store or a plain one. That may have been put in
// an encrypted one's place.
Failure no_store_to_unlock(const std::string& store);
Failure nothing_to_unlock(const std::string& store);

}  // namespace packfs

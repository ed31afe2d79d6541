#pragma once

// The objects in keys/, each of which is the store's key, encrypted for one user.

#include <map>

#include "packer/objects/encryption/store_key.h"
#include "packer/objects/parity/parity_store.h"

namespace packfs {

inline const std::string kKeyFolder = "keys";

// Bytes by the key's name, which is the object's without ".age".
using KeyFiles = std::map<std::string, std::string>;

std::string key_object(std::string_view name);
std::string key_file_for(const StoreKey& key, const age::Recipient& recipient);
std::string key_file_with_passphrase(const StoreKey& key, std::string_view passphrase);

// The key of a store that is yet to be made, and who may open it.
struct NewKey {
  StoreKey::Pointer key = std::make_shared<const StoreKey>(age::Identity::generate());
  KeyFiles files;
};

// Each as its parity has it, if it is damaged.
Result<KeyFiles> read_key_files(ParityStore& store);
// Leaves these and no others, and adds before it removes. It puts no damaged file in place of
// another.
Status write_key_files(ParityStore& store, const KeyFiles& files);

}  // namespace packfs

#pragma once

#include <memory>

#include "base/crypto/record_cipher.h"
#include "packer/objects/encryption/age_header.h"

namespace packfs {

// The identity of an encrypted store, and all that follows from it (docs/store-format.md). Each
// process has one of its own. Immutable and thread-safe.
class StoreKey {
 public:
  using Pointer = std::shared_ptr<const StoreKey>;

  explicit StoreKey(age::Identity identity);

  const age::Identity& identity() const { return secrets_.identities.front(); }
  // Never 0. It stands in the settings file, and tells nothing of the key.
  uint64_t id() const { return id_; }
  // For a new writer of the log or the index.
  std::shared_ptr<const RecordCipher> cipher_for(std::string_view purpose) const;

  // The header of an object, which only a holder of this key can make, and only for this name.
  age::Header header_for(std::string_view name, std::string_view file_key) const;
  // Fails with kDamaged.
  Result<std::string> file_key_of(std::string_view name, const age::Header& header) const;

 private:
  age::Stanza binding(std::string_view name, std::string_view file_key) const;

  const age::Secrets secrets_;
  const age::Recipient recipient_;
  const std::string binding_key_;
  const uint64_t id_;
};

// Null for a store that is not encrypted.
inline std::shared_ptr<const RecordCipher> cipher_for(const StoreKey::Pointer& key,
                                                      std::string_view purpose) {
  return key ? key->cipher_for(purpose) : nullptr;
}

}  // namespace packfs

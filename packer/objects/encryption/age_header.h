#pragma once

// The header of an age file (age-encryption.org/v1), which carries its file key.

#include <optional>

#include "packer/objects/encryption/age_keys.h"

namespace packfs::age {

inline constexpr size_t kFileKeyBytes = 16;

struct Stanza {
  std::vector<std::string> words;  // the first is its type
  std::string body;

  bool operator==(const Stanza&) const = default;
};

Stanza wrap_for(const Recipient& recipient, std::string_view file_key);
// It must be the only stanza of its header. With age's own work factor, that takes about a second.
Stanza wrap_with_passphrase(std::string_view passphrase, std::string_view file_key,
                            unsigned log_of_work = 18);

// What may open a file.
struct Secrets {
  std::vector<Identity> identities;
  std::optional<std::string> passphrase;

  bool empty() const { return identities.empty() && !passphrase; }
};

struct Header {
  std::vector<Stanza> stanzas;
  std::string mac;

  static Header make(std::vector<Stanza> stanzas, std::string_view file_key);
  // Of the bytes that a file starts with. Fails with kDamaged.
  static Result<Header> parse(std::string_view file);
  // A header has one spelling, so these are the bytes that it was parsed from.
  std::string encode() const;

  bool wants_passphrase() const { return stanzas.front().words.front() == "scrypt"; }
  // Fails with EKEYREJECTED if no stanza is for those, and with kDamaged if the header was changed.
  Result<std::string> file_key(const Secrets& secrets) const;
};

// Whether the bytes start two files, and not one file and its damaged copy. No damage gives a
// well-formed header in which all that is random is new.
bool were_written_apart(std::string_view first, std::string_view second);

}  // namespace packfs::age

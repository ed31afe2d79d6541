#pragma once

// The X25519 keys of the age format, as age-keygen writes them. No error repeats what may be a
// secret.

#include <string>
#include <vector>

#include "base/result.h"

namespace packfs::age {

struct Recipient {
  std::string point;

  // From "age1...". Fails with EINVAL.
  static Result<Recipient> parse(std::string_view text);
  std::string text() const;
};

struct Identity {
  std::string secret;

  static Identity generate();
  // Those of an identity file, which has at least one. Fails with EINVAL.
  static Result<std::vector<Identity>> parse_all(std::string_view file);
  std::string text() const;
  Recipient recipient() const;
};

// Whether a text holds what looks like an identity, and so must not be shown.
bool has_secret(std::string_view text);

}  // namespace packfs::age

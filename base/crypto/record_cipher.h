#pragma once

#include <atomic>

#include "base/crypto/primitives.h"

namespace packfs {

// Encrypts small records one by one, for files that grow and whose tails a crash has rewritten.
// Each record carries its nonce. Those count up from a random start, so they depend on no position
// and on nothing that is stored. A child process must not go on sealing with its parent's.
// Thread-safe.
class RecordCipher {
 public:
  static constexpr size_t kAddedBytes = crypto::kNonceBytes + crypto::kTagBytes;

  explicit RecordCipher(std::string key);

  // A record opens only with the `context` that it was sealed with, such as its place.
  std::string seal(std::string_view plain, std::string_view context) const;
  std::optional<std::string> unseal(std::string_view sealed, std::string_view context) const;

 private:
  const std::string key_;
  const std::string nonce_start_;
  mutable std::atomic<uint64_t> nonce_count_;
};

}  // namespace packfs

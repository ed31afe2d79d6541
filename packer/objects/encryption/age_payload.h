#pragma once

// What follows the header of an age file: a nonce, and chunks that each decrypt alone.

#include "base/crypto/primitives.h"
#include "packer/objects/encryption/age_header.h"

namespace packfs::age {

inline constexpr uint64_t kPayloadNonceBytes = 16;
inline constexpr uint64_t kChunkBytes = uint64_t{64} << 10;
inline constexpr uint64_t kSealedChunkBytes = kChunkBytes + crypto::kTagBytes;

class PayloadKey {
 public:
  PayloadKey(std::string_view file_key, std::string_view nonce)
      : key_(crypto::hkdf(file_key, nonce, "payload")) {}

  // Both append to `out`, the second only what is authentic. All chunks but the last are full.
  void seal(uint64_t index, bool last, std::string_view plain, std::string& out) const;
  [[nodiscard]] bool unseal(uint64_t index, bool last, std::string_view sealed,
                            std::string& out) const;

 private:
  std::string key_;
};

// For files that fit in memory. The second fails as Header::file_key does.
std::string encrypt(const Stanza& stanza, std::string_view file_key, std::string_view plain);
Result<std::string> decrypt(std::string_view file, const Secrets& secrets);

}  // namespace packfs::age

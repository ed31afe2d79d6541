#include "base/crypto/record_cipher.h"

#include "base/coding.h"

namespace packfs {

RecordCipher::RecordCipher(std::string key)
    : key_(std::move(key)),
      nonce_start_(crypto::random_bytes(crypto::kNonceBytes - 8)),
      nonce_count_(Decoder(crypto::random_bytes(8)).fixed(8)) {}

std::string RecordCipher::seal(std::string_view plain, std::string_view context) const {
  std::string nonce = nonce_start_;
  put_fixed(nonce, nonce_count_++, 8);
  std::string sealed;
  sealed.reserve(plain.size() + kAddedBytes);
  crypto::seal(key_, nonce, context, plain, sealed += nonce);
  return sealed;
}

std::optional<std::string> RecordCipher::unseal(std::string_view sealed,
                                                std::string_view context) const {
  std::string plain;
  if (sealed.size() < kAddedBytes ||
      !crypto::unseal(key_, sealed.substr(0, crypto::kNonceBytes), context,
                      sealed.substr(crypto::kNonceBytes), plain))
    return std::nullopt;
  return plain;
}

}  // namespace packfs

#include "base/crypto/primitives.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>

#include <memory>
#include <stdexcept>

namespace packfs::crypto {
namespace {

void expect_success(bool succeeded, const char* work) {
  if (!succeeded) throw std::runtime_error(std::string("OpenSSL has failed at ") + work);
}

// OpenSSL takes a null pointer for a missing argument, and not for an empty one.
const uint8_t* in(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.empty() ? "" : bytes.data());
}
uint8_t* into(std::string& bytes, size_t at = 0) { return reinterpret_cast<uint8_t*>(&bytes[at]); }
int length(std::string_view bytes) { return static_cast<int>(bytes.size()); }

using KeyContext = std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

Key private_key(std::string_view secret) {
  Key key(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, in(secret), secret.size()),
          EVP_PKEY_free);
  expect_success(key != nullptr, "X25519");
  return key;
}

// Choosing the cipher takes longer than a small message does, so each thread does that once.
EVP_CIPHER_CTX* start_cipher(std::string_view key, std::string_view nonce, std::string_view context,
                             bool sealing) {
  thread_local const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> cipher(
      EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const bool chosen = cipher && EVP_CIPHER_CTX_get0_cipher(cipher.get()) != nullptr;
  int taken = 0;
  expect_success(cipher && key.size() == kKeyBytes && nonce.size() == kNonceBytes &&
                     EVP_CipherInit_ex2(cipher.get(), chosen ? nullptr : EVP_chacha20_poly1305(),
                                        in(key), in(nonce), sealing ? 1 : 0, nullptr) == 1 &&
                     (context.empty() || EVP_CipherUpdate(cipher.get(), nullptr, &taken,
                                                          in(context), length(context)) == 1),
                 "ChaCha20-Poly1305");
  return cipher.get();
}

}  // namespace

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  expect_success(RAND_priv_bytes(into(bytes), length(bytes)) == 1, "making random bytes");
  return bytes;
}

std::string digest(std::string_view message) {
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::string sum(kKeyBytes, '\0');
  expect_success(EVP_Digest(in(message), message.size(), into(sum), nullptr, sha256, nullptr) == 1,
                 "SHA-256");
  return sum;
}

bool are_equal(std::string_view first, std::string_view second) {
  return first.size() == second.size() && CRYPTO_memcmp(in(first), in(second), first.size()) == 0;
}

std::string hkdf(std::string_view secret, std::string_view salt, std::string_view label) {
  const KeyContext context(EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, nullptr), EVP_PKEY_CTX_free);
  std::string key(kKeyBytes, '\0');
  size_t size = key.size();
  expect_success(context && EVP_PKEY_derive_init(context.get()) == 1 &&
                     EVP_PKEY_CTX_set_hkdf_md(context.get(), EVP_sha256()) == 1 &&
                     EVP_PKEY_CTX_set1_hkdf_key(context.get(), in(secret), length(secret)) == 1 &&
                     (salt.empty() ||
                      EVP_PKEY_CTX_set1_hkdf_salt(context.get(), in(salt), length(salt)) == 1) &&
                     EVP_PKEY_CTX_add1_hkdf_info(context.get(), in(label), length(label)) == 1 &&
                     EVP_PKEY_derive(context.get(), into(key), &size) == 1,
                 "HKDF");
  return key;
}

std::string hmac(std::string_view key, std::string_view message) {
  std::string tag(kKeyBytes, '\0');
  expect_success(HMAC(EVP_sha256(), in(key), length(key), in(message), message.size(), into(tag),
                      nullptr) != nullptr,
                 "HMAC");
  return tag;
}

std::string scrypt(std::string_view passphrase, std::string_view salt, unsigned log_of_work) {
  std::string key(kKeyBytes, '\0');
  expect_success(
      EVP_PBE_scrypt(passphrase.data(), passphrase.size(), in(salt), salt.size(),
                     uint64_t{1} << log_of_work, 8, 1, SIZE_MAX / 2, into(key), key.size()) == 1,
      "scrypt, for which memory may be short");
  return key;
}

void seal(std::string_view key, std::string_view nonce, std::string_view context,
          std::string_view plain, std::string& out) {
  EVP_CIPHER_CTX* cipher = start_cipher(key, nonce, context, /*sealing=*/true);
  const size_t start = out.size();
  out.resize(start + plain.size() + kTagBytes);
  uint8_t* tag = into(out, start + plain.size());
  int given = 0;
  expect_success(
      EVP_CipherUpdate(cipher, into(out, start), &given, in(plain), length(plain)) == 1 &&
          EVP_CipherFinal_ex(cipher, tag, &given) == 1 &&
          EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag) == 1,
      "encrypting");
}

bool unseal(std::string_view key, std::string_view nonce, std::string_view context,
            std::string_view sealed, std::string& out) {
  if (sealed.size() < kTagBytes) return false;
  EVP_CIPHER_CTX* cipher = start_cipher(key, nonce, context, /*sealing=*/false);
  const std::string_view body = sealed.substr(0, sealed.size() - kTagBytes);
  std::string tag(sealed.substr(body.size()));
  const size_t start = out.size();
  out.resize(start + body.size());
  int given = 0;
  expect_success(EVP_CipherUpdate(cipher, into(out, start), &given, in(body), length(body)) == 1 &&
                     EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1,
                 "decrypting");
  if (EVP_CipherFinal_ex(cipher, into(tag), &given) == 1) return true;
  out.resize(start);
  return false;
}

std::string public_point(std::string_view secret) {
  std::string point(kKeyBytes, '\0');
  size_t size = point.size();
  expect_success(EVP_PKEY_get_raw_public_key(private_key(secret).get(), into(point), &size) == 1,
                 "X25519");
  return point;
}

std::optional<std::string> shared_point(std::string_view secret, std::string_view point) {
  const Key theirs(EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, in(point), point.size()),
                   EVP_PKEY_free);
  const KeyContext context(EVP_PKEY_CTX_new(private_key(secret).get(), nullptr), EVP_PKEY_CTX_free);
  expect_success(theirs && context && EVP_PKEY_derive_init(context.get()) == 1, "X25519");
  std::string shared(kKeyBytes, '\0');
  size_t size = shared.size();
  // It refuses a result that is all zeros.
  if (EVP_PKEY_derive_set_peer(context.get(), theirs.get()) != 1 ||
      EVP_PKEY_derive(context.get(), into(shared), &size) != 1)
    return std::nullopt;
  return shared;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  EVP_EncodeBlock(into(text), in(bytes), length(bytes));
  text.resize((bytes.size() * 4 + 2) / 3);
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const std::string padded = std::string(text) + std::string((0 - text.size()) % 4, '=');
  std::string bytes(padded.size(), '\0');
  if (EVP_DecodeBlock(into(bytes), in(padded), length(padded)) < 0) return std::nullopt;
  bytes.resize(text.size() * 3 / 4);
  return to_base64(bytes) == text ? std::optional(bytes) : std::nullopt;
}

}  // namespace packfs::crypto

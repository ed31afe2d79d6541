#pragma once

// OpenSSL's primitives, on strings of bytes. They are thread-safe, and throw if OpenSSL itself
// fails.

#include <optional>
#include <string>
#include <string_view>

namespace packfs::crypto {

inline constexpr size_t kKeyBytes = 32;
inline constexpr size_t kNonceBytes = 12;
inline constexpr size_t kTagBytes = 16;

std::string random_bytes(size_t count);
// In the same time wherever they differ.
bool are_equal(std::string_view first, std::string_view second);

// These four give kKeyBytes. The first three use SHA-256, and scrypt has r = 8 and p = 1.
std::string digest(std::string_view message);
std::string hkdf(std::string_view secret, std::string_view salt, std::string_view label);
std::string hmac(std::string_view key, std::string_view message);
std::string scrypt(std::string_view passphrase, std::string_view salt, unsigned log_of_work);

// ChaCha20-Poly1305. Both append to `out`, the second only if `sealed` is authentic.
void seal(std::string_view key, std::string_view nonce, std::string_view context,
          std::string_view plain, std::string& out);
[[nodiscard]] bool unseal(std::string_view key, std::string_view nonce, std::string_view context,
                          std::string_view sealed, std::string& out);

// X25519. The second gives nothing for a point of low order.
std::string public_point(std::string_view secret);
std::optional<std::string> shared_point(std::string_view secret, std::string_view point);

// Without padding. Only the one canonical spelling decodes.
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace packfs::crypto

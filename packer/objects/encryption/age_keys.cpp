#include "packer/objects/encryption/age_keys.h"

#include <algorithm>
#include <array>

#include "base/crypto/primitives.h"
#include "base/text.h"

namespace packfs::age {
namespace {

constexpr std::string_view kRecipientLabel = "age";
constexpr std::string_view kIdentityLabel = "age-secret-key-";

// Bech32 is a label, "1", five bits in each letter, and six letters that check all of it.
constexpr std::string_view kLetters = "qpzry9x8gf2tvdw0s3jn54khce6mua7l";
constexpr size_t kCheckLetters = 6;

uint32_t bech32_remainder(std::string_view label, const std::vector<uint8_t>& digits) {
  constexpr std::array<uint32_t, 5> kGenerator{0x3b6a57b2, 0x26508e6d, 0x1ea119fa, 0x3d4233dd,
                                               0x2a1462b3};
  uint32_t remainder = 1;
  const auto take = [&](uint32_t digit) {
    const uint32_t top = remainder >> 25;
    remainder = (remainder & 0x1ffffff) << 5 ^ digit;
    for (size_t bit = 0; bit < kGenerator.size(); ++bit)
      remainder ^= (top >> bit & 1) * kGenerator[bit];
  };
  for (const uint8_t letter : label) take(letter >> 5);
  take(0);
  for (const uint8_t letter : label) take(letter & 31);
  std::ranges::for_each(digits, take);
  return remainder;
}

std::string to_bech32(std::string_view label, std::string_view key) {
  std::vector<uint8_t> digits((8 * key.size() + 4) / 5 + kCheckLetters);
  for (size_t bit = 0; bit < 8 * key.size(); ++bit)
    digits[bit / 5] |= static_cast<uint8_t>((key[bit / 8] >> (7 - bit % 8) & 1) << (4 - bit % 5));
  const uint32_t check = bech32_remainder(label, digits) ^ 1;
  for (size_t place = 0; place < kCheckLetters; ++place)
    digits.rbegin()[static_cast<ptrdiff_t>(place)] = check >> (5 * place) & 31;
  std::string text = std::string(label) + '1';
  for (const uint8_t digit : digits) text += kLetters[digit];
  return text;
}

std::optional<std::string> from_bech32(std::string_view label, std::string_view typed) {
  const std::string text = lower_case(typed);
  std::string key(crypto::kKeyBytes, '\0');
  if (text.size() != to_bech32(label, key).size()) return std::nullopt;
  for (size_t bit = 0; bit < 8 * key.size(); ++bit) {
    const size_t digit = kLetters.find(text[label.size() + 1 + bit / 5]);
    key[bit / 8] = static_cast<char>(key[bit / 8] | (digit >> (4 - bit % 5) & 1) << (7 - bit % 8));
  }
  return to_bech32(label, key) == text ? std::optional(key) : std::nullopt;
}

std::string_view what_else(std::string_view line) {
  if (line.starts_with("age1")) return "a recipient, which is only the public half of an identity";
  if (line.starts_with("age-encryption.org") || line.starts_with("-----BEGIN AGE"))
    return "the start of an encrypted file; give it as <(age -d FILE)";
  if (line.starts_with("-----") || line.starts_with("ssh-") || line.starts_with("AGE-PLUGIN"))
    return "a key of SSH or of a plugin, which packfs cannot use; age-keygen makes one that it can";
  return "no identity as age-keygen makes it, or is mistyped";
}

}  // namespace

Result<Recipient> Recipient::parse(std::string_view text) {
  if (has_secret(text))
    return fail(EINVAL, "that is a secret identity; 'age-keygen -y FILE' gives its recipient");
  const auto point = from_bech32(kRecipientLabel, trim(text));
  if (point && crypto::shared_point(Identity::generate().secret, *point)) return Recipient{*point};
  return fail(EINVAL,
              "'{}' is no recipient like age1..., or is mistyped; 'age-keygen -y FILE' gives one",
              printable(text));
}

std::string Recipient::text() const { return to_bech32(kRecipientLabel, point); }

Identity Identity::generate() { return {crypto::random_bytes(crypto::kKeyBytes)}; }

Result<std::vector<Identity>> Identity::parse_all(std::string_view file) {
  if (is_utf16(file)) return fail(EINVAL, "it is UTF-16; save it as UTF-8");
  std::vector<Identity> identities;
  for (size_t number = 0; const std::string_view untrimmed : lines_of(file)) {
    ++number;
    const std::string_view line = trim(untrimmed);
    if (line.empty() || line.starts_with('#')) continue;
    const auto secret = from_bech32(kIdentityLabel, line);
    if (!secret) return fail(EINVAL, "line {} is {}", number, what_else(line));
    identities.push_back({*secret});
  }
  if (identities.empty()) return fail(EINVAL, "it holds no identity");
  return identities;
}

std::string Identity::text() const {
  std::string text = to_bech32(kIdentityLabel, secret);
  for (char& letter : text) letter = static_cast<char>(std::toupper(letter));
  return text;
}

Recipient Identity::recipient() const { return {crypto::public_point(secret)}; }

bool has_secret(std::string_view text) {
  return lower_case(text).find(kIdentityLabel) != std::string::npos;
}

}  // namespace packfs::age

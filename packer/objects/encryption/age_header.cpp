#include "packer/objects/encryption/age_header.h"

#include <algorithm>

#include "base/crypto/primitives.h"
#include "base/text.h"

namespace packfs::age {
namespace {

using crypto::from_base64;
using crypto::to_base64;

constexpr std::string_view kVersionLine = "age-encryption.org/v1";
constexpr size_t kBodyColumns = 64;
constexpr size_t kSaltBytes = 16;
// As in age. It takes 4 GiB of memory.
constexpr uint64_t kMostLogOfWork = 22;
const std::string kZeroNonce(crypto::kNonceBytes, '\0');

Failure bad_header() { return fail(kDamaged, "its age header is malformed"); }

std::string x25519_key(std::string_view shared, const std::string& share,
                       const Recipient& recipient) {
  return crypto::hkdf(shared, share + recipient.point, "age-encryption.org/v1/X25519");
}

std::string scrypt_key(std::string_view passphrase, const std::string& salt, unsigned log_of_work) {
  return crypto::scrypt(passphrase, "age-encryption.org/v1/scrypt" + salt, log_of_work);
}

std::string up_to_mac(const std::vector<Stanza>& stanzas) {
  std::string text = fmt::format("{}\n", kVersionLine);
  for (const Stanza& stanza : stanzas) {
    text += "->";
    for (const std::string& word : stanza.words) (text += ' ') += word;
    const std::string body = to_base64(stanza.body);
    for (size_t at = 0; at <= body.size(); at += kBodyColumns)
      (text += '\n').append(body, at, kBodyColumns);
    text += '\n';
  }
  return text + "---";
}

std::string mac_of(const std::vector<Stanza>& stanzas, std::string_view file_key) {
  return crypto::hmac(crypto::hkdf(file_key, {}, "header"), up_to_mac(stanzas));
}

// The keys that these secrets give for a stanza's body.
Result<std::vector<std::string>> wrapping_keys(const Stanza& stanza, const Secrets& secrets) {
  std::vector<std::string> keys;
  const std::vector<std::string>& words = stanza.words;
  const bool for_recipient = words[0] == "X25519";
  if (!for_recipient && words[0] != "scrypt") return keys;
  if (words.size() != (for_recipient ? 2 : 3) ||
      stanza.body.size() != kFileKeyBytes + crypto::kTagBytes)
    return bad_header();
  const std::string argument = from_base64(words[1]).value_or("");
  if (argument.size() != (for_recipient ? crypto::kKeyBytes : kSaltBytes)) return bad_header();
  if (!for_recipient) {
    const uint64_t work = parse_number(words[2]).value_or(0);
    if (work == 0 || work > kMostLogOfWork || std::to_string(work) != words[2]) return bad_header();
    if (secrets.passphrase)
      keys.push_back(scrypt_key(*secrets.passphrase, argument, static_cast<unsigned>(work)));
    return keys;
  }
  for (const Identity& identity : secrets.identities) {
    const auto shared = crypto::shared_point(identity.secret, argument);
    if (!shared) return bad_header();
    keys.push_back(x25519_key(*shared, argument, identity.recipient()));
  }
  return keys;
}

}  // namespace

Stanza wrap_for(const Recipient& recipient, std::string_view file_key) {
  const Identity once = Identity::generate();
  const std::string share = once.recipient().point;
  Stanza stanza{{"X25519", to_base64(share)}};
  crypto::seal(
      x25519_key(crypto::shared_point(once.secret, recipient.point).value(), share, recipient),
      kZeroNonce, {}, file_key, stanza.body);
  return stanza;
}

Stanza wrap_with_passphrase(std::string_view passphrase, std::string_view file_key,
                            unsigned log_of_work) {
  const std::string salt = crypto::random_bytes(kSaltBytes);
  Stanza stanza{{"scrypt", to_base64(salt), std::to_string(log_of_work)}};
  crypto::seal(scrypt_key(passphrase, salt, log_of_work), kZeroNonce, {}, file_key, stanza.body);
  return stanza;
}

Header Header::make(std::vector<Stanza> stanzas, std::string_view file_key) {
  std::string mac = mac_of(stanzas, file_key);
  return {std::move(stanzas), std::move(mac)};
}

std::string Header::encode() const {
  return fmt::format("{} {}\n", up_to_mac(stanzas), to_base64(mac));
}

// It reads loosely, and then refuses all that would be written in another way.
Result<Header> Header::parse(std::string_view file) {
  std::string_view rest = file;
  const auto take_line = [&] {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    return line;
  };
  if (take_line() != kVersionLine) return fail(kDamaged, "it is no age file");
  Header header;
  while (rest.starts_with("-> ")) {
    const std::string_view words = take_line().substr(3);
    if (!std::ranges::all_of(words, [](char letter) { return letter >= ' ' && letter <= '~'; }))
      return bad_header();
    Stanza& stanza = header.stanzas.emplace_back();
    for (const std::string_view word : split(words, ' ')) stanza.words.emplace_back(word);
    std::string body;
    for (size_t full = 0; body.size() == full; full += kBodyColumns) body += take_line();
    stanza.body = from_base64(body).value_or("");
    if (stanza.words.empty()) return bad_header();
  }
  if (!rest.starts_with("--- ")) return bad_header();
  header.mac = from_base64(take_line().substr(4)).value_or("");
  const bool has_passphrase = std::ranges::any_of(
      header.stanzas, [](const Stanza& each) { return each.words[0] == "scrypt"; });
  if (header.stanzas.empty() || (has_passphrase && header.stanzas.size() > 1) ||
      header.mac.size() != crypto::kKeyBytes || !file.starts_with(header.encode()))
    return bad_header();
  return header;
}

Result<std::string> Header::file_key(const Secrets& secrets) const {
  for (const Stanza& stanza : stanzas) {
    for (const std::string& key : TRY(wrapping_keys(stanza, secrets))) {
      std::string found;
      if (!crypto::unseal(key, kZeroNonce, {}, stanza.body, found)) continue;
      if (crypto::are_equal(mac_of(stanzas, found), mac)) return found;
      return fail(kDamaged, "its age header was changed");
    }
  }
  return fail(EKEYREJECTED, "it is encrypted for another key");
}

bool were_written_apart(std::string_view first, std::string_view second) {
  const auto one = Header::parse(first);
  const auto other = Header::parse(second);
  return one && other && one->mac != other->mac && one->stanzas[0].body != other->stanzas[0].body &&
         one->stanzas[0].words != other->stanzas[0].words;
}

}  // namespace packfs::age

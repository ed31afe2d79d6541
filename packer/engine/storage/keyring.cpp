#include "packer/engine/storage/keyring.h"

#include <algorithm>

#include "base/exceptions.h"
#include "base/text.h"
#include "packer/objects/encryption/age_payload.h"

namespace packfs {
namespace {

// Null if it is not among them.
StoreKey::Pointer key_among(const std::vector<age::Identity>& identities, uint64_t id) {
  for (const age::Identity& identity : identities) {
    if (auto key = std::make_shared<const StoreKey>(identity); key->id() == id) return key;
  }
  return nullptr;
}

// Notes in `trouble` a key file that might have been the right one.
StoreKey::Pointer key_in(const KeyFiles& files, const age::Secrets& secrets, uint64_t id,
                         std::string& trouble) {
  for (const auto& file : files) {
    const auto plain = catching([&] { return age::decrypt(file.second, secrets); });
    if (plain.failed_with(EKEYREJECTED)) continue;
    const auto identities = age::Identity::parse_all(plain.value_or(""));
    if (auto key = identities ? key_among(*identities, id) : nullptr) return key;
    trouble = fmt::format("; {} is of no use, as {}", printable(key_object(file.first)),
                          plain ? "it holds another store's key" : plain.error().message);
  }
  return nullptr;
}

bool any_wants_passphrase(const KeyFiles& files) {
  return std::ranges::any_of(files, [](const auto& file) {
    const auto header = age::Header::parse(file.second);
    return header && header->wants_passphrase();
  });
}

}  // namespace

void Keyring::remember(StoreKey::Pointer key) {
  const std::lock_guard lock(mutex_);
  const uint64_t id = key->id();
  known_[id] = std::move(key);
}

Result<StoreKey::Pointer> Keyring::unlock(const std::string& store, uint64_t id,
                                          const std::vector<ReadKeyFiles>& places) {
  const std::lock_guard lock(mutex_);
  if (!known_.contains(id)) known_.emplace(id, TRY(find(store, id, places)));
  return known_[id];
}

Result<StoreKey::Pointer> Keyring::find(const std::string& store, uint64_t id,
                                        const std::vector<ReadKeyFiles>& places) const {
  if (const auto served =
          sources_.ask_daemon && !was_given_any() ? sources_.ask_daemon(store) : std::nullopt) {
    if (auto key = key_among({*served}, id)) return key;
  }
  age::Secrets secrets = TRY(sources_.given);
  if (auto own = key_among(secrets.identities, id)) return own;
  std::string trouble;
  for (const ReadKeyFiles& read : places) {
    if (secrets.empty() && !sources_.ask_passphrase) break;
    const KeyFiles files = TRY(read());
    if (secrets.empty() && any_wants_passphrase(files))
      secrets.passphrase = sources_.ask_passphrase(store);
    if (auto key = key_in(files, secrets, id, trouble)) return key;
  }
  if (secrets.empty()) {
    return fail(ENOKEY,
                "{} is encrypted; give a key with --identity FILE, --passphrase-file FILE or "
                "PACKFS_IDENTITY",
                printable(store));
  }
  return fail(EKEYREJECTED, "{} is encrypted, and this {} opens none of its keys{}",
              printable(store), secrets.passphrase ? "passphrase" : "identity", trouble);
}

Keyring& process_keyring() {
  static Keyring keyring;
  return keyring;
}

}  // namespace packfs

#include "packer/engine/storage/key_files.h"

#include "base/text.h"
#include "packer/objects/encryption/age_payload.h"

namespace packfs {
namespace {

constexpr std::string_view kKeySuffix = ".age";
constexpr uint64_t kMostKeyFileBytes = 64 * kKiB;

Result<KeyFiles> read_as_stored(ObjectStore& store) {
  KeyFiles files;
  for (const DirectoryEntry& entry : TRY(store.list(kKeyFolder))) {
    if (!entry.name.ends_with(kKeySuffix)) continue;
    const std::string name = entry.name.substr(0, entry.name.size() - kKeySuffix.size());
    const auto object = store.open_uncached(key_object(name));
    if (!object.failed_with(ENOENT)) files[name] = TRY(TRY(object)->read(0, kMostKeyFileBytes));
  }
  return files;
}

// Only its user can check a key file. But somebody may have put another in its place with age
// itself, and no damage gives a well-formed header in which all that is random is new.
bool is_another_file(std::string_view found, std::string_view protected_file) {
  const auto now = age::Header::parse(found);
  const auto before = age::Header::parse(protected_file);
  return now && before && now->mac != before->mac &&
         now->stanzas[0].body != before->stanzas[0].body &&
         now->stanzas[0].words != before->stanzas[0].words;
}

}  // namespace

std::string key_object(std::string_view name) {
  return fmt::format("{}/{}{}", kKeyFolder, name, kKeySuffix);
}

std::string key_file_for(const StoreKey& key, const age::Recipient& recipient) {
  const std::string file_key = crypto::random_bytes(age::kFileKeyBytes);
  return age::encrypt(age::wrap_for(recipient, file_key), file_key, key.identity().text() + "\n");
}

std::string key_file_with_passphrase(const StoreKey& key, std::string_view passphrase) {
  const std::string file_key = crypto::random_bytes(age::kFileKeyBytes);
  return age::encrypt(age::wrap_with_passphrase(passphrase, file_key), file_key,
                      key.identity().text() + "\n");
}

Result<KeyFiles> read_key_files(ParityStore& store) {
  KeyFiles files = TRY(read_as_stored(store));
  if (store.percent() == 0) return files;
  for (auto& file : files) {
    std::ignore = store.heal(key_object(file.first), [&](const Readable& mended) -> Status {
      const std::string bytes = TRY(mended.read(0, kMostKeyFileBytes));
      if (!is_another_file(file.second, bytes)) file.second = bytes;
      return {};
    });
  }
  return files;
}

Status write_key_files(ParityStore& store, const KeyFiles& files) {
  const KeyFiles stored = TRY(read_as_stored(store));
  for (const auto& [name, bytes] : files) {
    if (!stored.contains(name)) TRY(put_object(store, key_object(name), bytes));
  }
  for (const auto& [name, bytes] : stored) {
    const auto wanted = files.find(name);
    if (wanted != files.end() && wanted->second == bytes) continue;
    TRY(store.remove(key_object(name)));
    if (wanted != files.end()) TRY(put_object(store, key_object(name), wanted->second));
  }
  return {};
}

}  // namespace packfs

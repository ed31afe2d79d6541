#include "packer/engine/storage/key_files.h"

#include <algorithm>

#include "base/logging.h"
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
    if (object.failed_with(ENOENT)) continue;
    const auto bytes = object ? (*object)->read(0, kMostKeyFileBytes) : fail(object.error());
    // One bad file must not keep the other users out.
    files[name] = bytes.failed_with(EIO) ? "" : TRY(bytes);
  }
  return files;
}

bool is_well_formed(const KeyFiles::value_type& file) {
  return age::Header::parse(file.second).has_value();
}

// It may be the only one.
Status replace_key_file(ObjectStore& store, const std::string& name, std::string_view bytes) {
  const std::string spare = key_object(name + "+");
  TRY(store.remove(spare));
  TRY(put_object(store, spare, bytes));
  TRY(store.remove(key_object(name)));
  TRY(put_object(store, key_object(name), bytes));
  return store.remove(spare);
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
      // Somebody may have put another key file in its place with age itself.
      if (!age::were_written_apart(file.second, bytes)) file.second = bytes;
      return {};
    });
  }
  return files;
}

Status write_key_files(ParityStore& store, const KeyFiles& files) {
  const KeyFiles stored = TRY(read_as_stored(store));
  for (const auto& file : files) {
    const auto there = stored.find(file.first);
    if (!is_well_formed(file)) continue;
    if (there == stored.end()) {
      TRY(put_object(store, key_object(file.first), file.second));
    } else if (!is_well_formed(*there) || age::were_written_apart(file.second, there->second)) {
      TRY(replace_key_file(store, file.first, file.second));
    } else if (there->second != file.second) {
      log_warning(fmt::format(
          "the two copies of {} differ, so one is damaged; remove that key and add it again",
          printable(key_object(file.first))));
    }
  }
  if (!files.empty() && std::ranges::none_of(files, is_well_formed)) return {};
  for (const auto& [name, bytes] : stored) {
    if (!files.contains(name)) TRY(store.remove(key_object(name)));
  }
  return {};
}

}  // namespace packfs

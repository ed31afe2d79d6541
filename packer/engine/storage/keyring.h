#pragma once

#include <mutex>

#include "packer/engine/storage/key_files.h"

namespace packfs {

// All by which a process may open encrypted stores. It remembers each store's key, so that nobody
// is asked twice. Thread-safe, once its sources are set.
class Keyring {
 public:
  struct Sources {
    // A failure is told only to one who needs a key.
    Result<age::Secrets> given = age::Secrets();
    // These two may be null, and are given the store's path or URL.
    std::function<std::optional<age::Identity>(const std::string&)> ask_daemon;
    std::function<std::optional<std::string>(const std::string&)> ask_passphrase;
  };

  Sources& sources() { return sources_; }
  bool was_given_any() const { return !sources_.given || !sources_.given->empty(); }
  void remember(StoreKey::Pointer key);

  // The key with this id. `places` give the store's key files, and each is asked only if need be.
  // Fails with ENOKEY if there is nothing to try, and with EKEYREJECTED if nothing fits.
  using ReadKeyFiles = std::function<Result<KeyFiles>()>;
  Result<StoreKey::Pointer> unlock(const std::string& store, uint64_t id,
                                   const std::vector<ReadKeyFiles>& places);

 private:
  Result<StoreKey::Pointer> find(const std::string& store, uint64_t id,
                                 const std::vector<ReadKeyFiles>& places) const;

  Sources sources_;
  std::mutex mutex_;
  std::map<uint64_t, StoreKey::Pointer> known_;
};

// The one that the command line fills.
Keyring& process_keyring();

}  // namespace packfs

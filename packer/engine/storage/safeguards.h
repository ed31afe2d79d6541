#pragma once

#include "packer/engine/storage/keyring.h"
#include "packer/engine/storage/notes.h"
#include "packer/engine/storage/store_directory.h"
#include "packer/objects/local_store.h"
#include "packer/objects/parity/parity_store.h"

namespace packfs {

// What lies between the engine and the objects of one store, wherever they are kept: encryption,
// then parity, and the record of what that has healed. It must outlive the stores that it gives,
// and their objects. Thread-safe, once `around` has been called for each place, and `unlock`.
class Safeguards {
 public:
  // One place that keeps objects.
  struct Guarded {
    std::shared_ptr<ObjectStore> objects;  // as the engine sees them
    std::shared_ptr<ParityStore> parity;   // as they are stored, which needs no key
  };

  Safeguards(const StoreDirectory& directory, const SettingsFile& file,
             StoreKey::Pointer key = nullptr);
  Safeguards(const Safeguards&) = delete;

  // The objects in the directory.
  const std::shared_ptr<ObjectStore>& local() const { return places_.front().objects; }
  // The objects of a store elsewhere.
  std::shared_ptr<ObjectStore> around(std::shared_ptr<ObjectStore> stored);
  const std::vector<Guarded>& places() const { return places_; }

  bool is_encrypted() const { return key_id_ != 0; }
  // Finds the key of an encrypted store, which `name` names, or fails as Keyring::unlock does.
  Status unlock(Keyring& keyring, const std::string& name);
  // Null until then, and for a plain store.
  const StoreKey::Pointer& key() const { return key_; }

  void set_parity(uint64_t percent);
  // Whether an object may have come to lack parity, or parity its object, since the last call.
  bool parity_needs_care();
  void put_care_off() { cared_at_ = UINT64_MAX; }

  // The objects that readers get right only through their parity, each with a sentence.
  std::map<std::string, std::string> healing() const { return healing_.all(); }
  // The same for those that have been replaced since, as long as their notes are left.
  std::map<std::string, std::string> healed() const { return healed_.all(); }
  // Those of them that this process has replaced since the last call.
  std::map<std::string, std::string> take_newly_healed();
  void note_healed(const std::string& name, const std::string& text);
  // The same for one that parity has mended just now.
  void note_mended(const std::string& name, uint64_t bytes);
  // For one that has got worse, which its next reader notes as damage.
  void give_up_healing(const std::string& name, std::string_view cause);
  // Puts the right bytes in place of those that are healing. It needs the store's lock, and does
  // nothing for a store elsewhere, where a name never gets other bytes.
  Status replace_healing();
  // These two need the lock too. The first gives an object in the directory other stored bytes.
  Status replace(const std::string& name, const Readable& bytes) {
    return files_->replace(name, bytes);
  }
  // Brings the key files in the directory and their parity into step.
  Status tend_key_files();

 private:
  const uint64_t store_id_;
  const uint64_t key_id_;
  StoreKey::Pointer key_;
  const uint64_t first_percent_;
  const std::shared_ptr<LocalStore> files_;
  Notes healing_, healed_;
  std::vector<Guarded> places_;
  std::atomic<uint64_t> cared_at_ = UINT64_MAX;  // that many failures to write parity
  std::mutex replacing_;
  std::mutex mutex_;
  std::map<std::string, std::string> newly_healed_;
};

}  // namespace packfs

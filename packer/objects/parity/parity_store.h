#pragma once

#include <atomic>
#include <mutex>

#include "packer/objects/object_store.h"

namespace packfs {

// Keeps parity for the objects of another store, under parity/ in that one. It knows nothing of
// what they hold: their readers find the damage, and call Readable::mend. So a healthy read never
// touches parity, and parity never overrules bytes that pass their own checks.
//
// A write does not fail for want of parity. With the percentage 0 it adds no request to any call of
// the interface. Thread-safe, and it must outlive its objects.
class ParityStore final : public ObjectStore {
 public:
  static inline const std::string kFolder = "parity";

  struct Options {
    std::vector<std::string> folders;  // whose objects get parity
    uint64_t store_id = 0;
    uint64_t percent = 0;
    // Told each time that all of an object's damage has been mended in memory.
    std::function<void(const std::string& name, uint64_t bytes)> on_mended;
  };

  ParityStore(std::shared_ptr<ObjectStore> inner, Options options)
      : inner_(std::move(inner)), options_(std::move(options)), percent_(options_.percent) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override;
  Result<std::shared_ptr<const Readable>> open(const std::string& name) override;
  Result<std::shared_ptr<const Readable>> open_uncached(const std::string& name) override;
  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override {
    return inner_->list(folder);
  }
  Status remove(const std::string& name) override;
  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override;

  const std::vector<std::string>& folders() const { return options_.folders; }
  uint64_t percent() const { return percent_; }
  void set_percent(uint64_t percent) { percent_ = percent; }
  // How often parity could not be written for a new object.
  uint64_t failures() const { return failures_; }

  // Empty with the percentage 0.
  Result<std::vector<DirectoryEntry>> list_parity();
  // Removes the parity that has no object, or with the percentage 0 all. Returns the objects that
  // should have parity and have none.
  Result<std::vector<std::string>> take_stock();
  // Whether an object's parity is just what `protect` would write.
  Result<bool> is_protected(const std::string& name);
  // Gives parity to an object as it is now, so the caller must know that it is sound.
  Status protect(const std::string& name);
  // Gives `replace` the right bytes of an object, if it has others. Returns how many were wrong.
  // Fails with kDamaged if the parity does not reach, and with ENODATA if it is missing or useless.
  Result<uint64_t> heal(const std::string& name,
                        const std::function<Status(const Readable&)>& replace);

 private:
  class ProtectingUpload;
  class MendableObject;

  bool covers(std::string_view name) const;
  uint64_t seed_of(std::string_view name) const;
  Result<std::string> read_parity(const std::string& name) const;
  Result<std::string> parity_for(const std::string& name) const;
  Result<std::shared_ptr<const Readable>> mendable(const std::string& name,
                                                   std::shared_ptr<const Readable> object);

  const std::shared_ptr<ObjectStore> inner_;
  const Options options_;
  std::atomic<uint64_t> percent_;
  std::atomic<uint64_t> failures_ = 0;
  std::mutex mutex_;  // so that nothing brings back what is being removed
};

}  // namespace packfs

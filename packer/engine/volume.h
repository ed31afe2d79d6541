#pragma once

#include <memory>

#include "packer/engine/guarded_store.h"
#include "packer/engine/health.h"
#include "packer/engine/live_settings.h"
#include "packer/engine/tree_reader.h"

namespace packfs {

class Volume;

struct VolumeOptions {
  Disk* disk = &system_disk();
  Clock clock = system_time;
  Overrides overrides;
  Keyring* keys = &process_keyring();
  // For a reader: leave out what is only in the log.
  bool committed_only = false;
  // For a writer.
  bool create = false;
  const NewKey* new_key = nullptr;  // encrypts a store that is created
  bool skip_log_damage = false;     // as repair does
  std::string holder = "packfs";
  // For a writer whose mount may outlive it. The first replaces the taking of the store's lock. The
  // second is called once the log is recovered, before anything is added to it.
  std::function<Result<StoreLock>(const StoreDirectory&)> get_lock;
  std::function<void(Volume&, uint64_t log_end)> on_recovered;

  Result<StoreLock> lock(const StoreDirectory& directory) const {
    return get_lock ? get_lock(directory) : directory.lock(holder);
  }
};

// A store that is open for reading: the parts that readers use, and nothing that writes. On its own
// it takes no lock, so it works on read-only media and beside a writer, and shows the tree as it
// was when opened. Thread-safe.
class Volume {
 public:
  // Damage that needs 'packfs repair' fails with kDamaged.
  static Result<std::unique_ptr<Volume>> open(std::unique_ptr<Backend> backend,
                                              const VolumeOptions& options);
  virtual ~Volume() = default;

  Backend& backend() const { return *backend_; }
  Safeguards& safeguards() const { return *safeguards_; }
  CommittedState& committed() const { return *committed_; }
  LiveTree& live() { return live_; }
  TreeReader& reader() { return reader_; }
  Health& health() { return health_; }
  SpaceGuard& space() { return space_; }
  const LiveSettings& live_settings() const { return settings_; }

  // What most callers want of those.
  const StoreDirectory& directory() const { return backend_->directory(); }
  const std::string& url() const { return backend_->url(); }
  State::Pointer state() const { return committed_->state(); }
  Settings settings() const { return settings_.current(); }
  Result<UploadLag> upload_lag() const { return backend_->upload_lag(*state(), live_.unsealed()); }
  Time now() const { return clock_(); }

 protected:
  // What is read from the store before the parts can be made.
  struct Loaded : GuardedStore {
    std::unique_ptr<CommittedState> committed;

    static Result<Loaded> unlocked(std::unique_ptr<Backend> backend, const VolumeOptions& options);
    Status open_timeline();
  };

  Volume(Loaded loaded, const Replayed& replayed, Clock clock, TreeReader::Writer writer);

  const Clock clock_;
  const std::unique_ptr<Safeguards> safeguards_;
  const std::unique_ptr<Backend> backend_;
  const std::shared_ptr<ObjectStore> objects_;
  const std::unique_ptr<CommittedState> committed_;
  SpaceGuard space_;
  LiveSettings settings_;
  LiveTree live_;
  TreeReader reader_;
  Health health_;
};

}  // namespace packfs

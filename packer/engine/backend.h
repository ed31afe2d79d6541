#pragma once

#include <memory>
#include <optional>

#include "base/progress.h"
#include "packer/engine/commit/committed_state.h"
#include "packer/engine/live_tree.h"
#include "packer/engine/storage/safeguards.h"

namespace packfs {

// What a remote store lacks so far.
struct UploadLag {
  uint64_t bytes = 0;  // of log and containers
  uint64_t commits = 0;
  Time since;  // of the oldest of either, if there is any
};

// Where a volume's settings and objects are. This one is a local store; packer/replication has
// those for a store at a URL. Thread-safe once it is attached.
class Backend {
 public:
  explicit Backend(StoreDirectory directory, std::string url = "")
      : directory_(std::move(directory)), url_(std::move(url)) {}
  virtual ~Backend() = default;

  // The store itself, or the state directory of a remote one.
  const StoreDirectory& directory() const { return directory_; }
  // Empty for a local store.
  const std::string& url() const { return url_; }
  // As people know it.
  const std::string& name() const { return url_.empty() ? directory_.path() : url_; }
  StorePlace place() const { return url_.empty() ? StorePlace::kLocal : StorePlace::kRemote; }
  // If not, the directory is only a cache, and may be missing.
  virtual bool has_log() const { return true; }

  virtual Result<std::string> settings_text() const { return directory_.settings_text(); }
  virtual std::shared_ptr<ObjectStore> open_objects(const Settings& /*settings*/,
                                                    Safeguards& safeguards) {
    return safeguards.local();
  }
  // Called with the committed state, before anything reads a container.
  virtual Status attach(CommittedState& /*committed*/) { return {}; }

  // Looks at who writes to the store now. Returns whether the timeline has been written anew.
  virtual Result<bool> refresh() { return false; }
  virtual Result<UploadLag> upload_lag(const State& /*state*/, const Unsealed& /*unsealed*/) const {
    return UploadLag{};
  }
  // Reads every byte of a remote store's own copy of the timeline, which nobody may merge
  // meanwhile.
  virtual Status verify_remote_timeline(const State& /*state*/) { return {}; }

 private:
  const StoreDirectory directory_;
  const std::string url_;
};

}  // namespace packfs

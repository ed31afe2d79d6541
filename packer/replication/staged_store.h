#pragma once

#include <chrono>
#include <map>
#include <mutex>

#include "packer/engine/storage/object_listing.h"

namespace packfs {

// What the writer of a remote store sees. All is written to the state directory, so that no commit
// waits for the network. The timeline and the leaves stay there; a container leaves once it has
// been sent, and is then read from the remote store. Only reading such a container needs the
// network. Thread-safe.
class StagedStore final : public ObjectStore {
 public:
  using Moment = std::chrono::steady_clock::time_point;

  StagedStore(ObjectStore& local, std::shared_ptr<ObjectStore> remote)
      : local_(local), remote_(std::move(remote)) {}

  Result<std::unique_ptr<Upload>> create(const std::string& name) override {
    return local_.create(name);
  }
  Status copy_in(const Readable& source, const std::string& name) override {
    return local_.copy_in(source, name);
  }
  Result<std::shared_ptr<const Readable>> open(const std::string& name) override;
  Result<std::shared_ptr<const Readable>> open_uncached(const std::string& name) override;
  Result<std::vector<DirectoryEntry>> list(const std::string& folder) override;
  // A container is only doomed at the remote store, whose last commit may still need it.
  Status remove(const std::string& name) override;
  Status remove_unfinished(const std::string& folder, const ChoosesUpload& chooses) override {
    return local_.remove_unfinished(folder, chooses);
  }

  ObjectStore& local() { return local_; }
  ObjectStore& remote() { return *remote_; }

  // Lets a container go from the state directory, if it is there: a commit at the remote store has
  // it.
  Status mark_sent(const Container& container);
  // Takes on an object that a task has written to the remote store, ahead of its commit.
  Status adopt(const Container& object);
  bool was_sent(const std::string& name) const;
  // Dooms what the remote store has and nothing here knows, unless it lacks one that was sent.
  Status doom_leftovers(const RunningJobs& jobs);
  std::vector<std::string> doomed_by(Moment moment) const;
  Status remove_doomed(const std::string& name);

 private:
  class Moving;

  ObjectStore& local_;
  const std::shared_ptr<ObjectStore> remote_;

  mutable std::mutex mutex_;
  std::map<std::string, uint64_t> sent_;  // sizes by name
  std::map<std::string, Moment> doomed_;
  // Readers share these, so that letting one go frees its space.
  std::map<std::string, std::shared_ptr<const Readable>> open_;
};

}  // namespace packfs

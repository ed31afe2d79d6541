#pragma once

// The two ways to open a store at a URL.

#include <atomic>

#include "packer/engine/backend.h"
#include "packer/replication/staged_store.h"
#include "packer/replication/writer_lease.h"

namespace packfs {

// Reads the remote store itself, through a cache in the state directory.
class DirectBackend final : public Backend {
 public:
  DirectBackend(const StoreDirectory& directory, RemoteStore remote, WriterRecord writer)
      : Backend(directory, remote.url()), remote_(std::move(remote)), writer_(std::move(writer)) {}

  bool has_log() const override { return false; }
  Result<std::string> settings_text() const override { return remote_.read_settings(); }
  std::shared_ptr<ObjectStore> open_objects(const Settings& settings,
                                            Safeguards& safeguards) override;
  Status attach(CommittedState& committed) override;
  // One call at a time.
  Result<bool> refresh() override;
  Status verify_remote_timeline(const State& state) override;

 private:
  const RemoteStore remote_;
  WriterRecord writer_;
  std::shared_ptr<RemoteObjects> stored_;
  std::shared_ptr<ObjectStore> objects_;  // the same, with their safeguards
};

// Uses the state directory of the remote store's writer, which has the log, the timeline and the
// containers that have not been sent. The other containers are read from the remote store.
class StagedBackend final : public Backend {
 public:
  StagedBackend(const StoreDirectory& directory, RemoteStore remote, WriterLease lease)
      : Backend(directory, remote.url()),
        remote_(std::move(remote)),
        lease_(std::move(lease)),
        sent_commit_(lease_.sent_commit) {}

  std::shared_ptr<ObjectStore> open_objects(const Settings& settings,
                                            Safeguards& safeguards) override;
  Status attach(CommittedState& committed) override;
  Result<UploadLag> upload_lag(const State& state, const Unsealed& unsealed) const override;
  Status verify_remote_timeline(const State& state) override;

  const RemoteStore& remote() const { return remote_; }
  const Safeguards& safeguards() const { return *safeguards_; }
  StagedStore& objects() const { return *objects_; }
  // As it was when opened.
  const WriterLease& lease() const { return lease_; }
  void set_sent_commit(CommitNumber commit) { sent_commit_ = commit; }

 private:
  const RemoteStore remote_;
  const WriterLease lease_;
  std::atomic<CommitNumber> sent_commit_;
  const Safeguards* safeguards_ = nullptr;
  std::shared_ptr<StagedStore> objects_;
};

}  // namespace packfs

#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "packer/replication/remote_backends.h"

namespace packfs {

// One round of bringing a remote store up to its state directory: keys, settings, containers, the
// timeline, and then the deletion of what they have made needless. For one thread, apart from
// is_fenced.
class Uploader {
 public:
  Uploader(StagedBackend& backend, CommittedState& committed)
      : backend_(backend), committed_(committed), lease_(backend.lease()) {}

  // Whether another writer has taken over.
  bool is_fenced() const { return fenced_; }
  bool may_send() const { return !fenced_ && lease_.held; }

  // Deletes only what has been needless for `grace`.
  Status send(std::chrono::seconds grace, bool failed_before);
  // Frees the remote store for another writer, once all is sent.
  Status release();

 private:
  Status confirm();
  Status survey(const Timeline& timeline);
  Status send_keys();
  Status send_settings();
  Status send_commits(const State& state);

  StagedBackend& backend_;
  CommittedState& committed_;
  WriterLease lease_;
  bool surveyed_ = false;
  std::vector<run_format::Range> sent_runs_;
  KeyFiles sent_keys_;
  std::string sent_settings_;
  std::map<std::string, StagedStore::Moment> doomed_runs_;
  StagedStore::Moment confirmed_at_;
  std::atomic<bool> fenced_ = false;
};

}  // namespace packfs

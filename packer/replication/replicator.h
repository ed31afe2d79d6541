#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

#include "packer/engine/replication.h"
#include "packer/replication/uploader.h"

namespace packfs {

// Has a state directory's commits sent to its remote store, on a thread of its own. After a failed
// upload it says so and tries again every two seconds, until it succeeds or another writer has
// taken over. Thread-safe.
class Replicator final : public Replication {
 public:
  // `stop` ends the remote store's calls.
  Replicator(StagedBackend& backend, std::stop_source stop)
      : backend_(backend), stop_(std::move(stop)) {}
  ~Replicator() override;

  void start(WritableVolume& volume) override;
  void wake() override;
  std::optional<Error> failure() const override;
  Status check_still_writer() const override;
  // Fails if a try that began after the call does.
  Status flush(const Progress& progress) override;
  Status purge(const Progress& progress) override;
  Status wait_if_far_behind(const Progress& progress) override;
  Status release() override;

 private:
  void work();
  Failure with_what_is_pending(const Error& error) const;

  StagedBackend& backend_;
  std::stop_source stop_;
  WritableVolume* volume_ = nullptr;
  std::optional<Uploader> uploader_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = true;
  bool closing_ = false;
  std::atomic<bool> purging_ = false;
  uint64_t tries_begun_ = 0;
  uint64_t tries_ended_ = 0;
  std::optional<Error> failure_;
  std::jthread thread_;
};

}  // namespace packfs

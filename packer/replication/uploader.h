#pragma once

#include <condition_variable>
#include <thread>

#include "packer/engine/commit/committed_state.h"
#include "packer/replication/staged_store.h"
#include "packer/replication/writer_lease.h"

namespace packfs {

// Sends a state directory's commits to its site, on a thread of its own, and deletes there what
// they have made needless. It tries until it succeeds or is fenced. Thread-safe.
class Uploader {
 public:
  struct Parts {
    const StoreDirectory& directory;
    const RemoteStore& site;
    StagedStore& store;
    CommittedState& catalog;
    std::function<uint64_t()> grace_seconds;
    std::stop_source stop;  // of the site's calls
  };

  Uploader(Parts parts, WriterLease lease);
  ~Uploader();

  // There may be something to send.
  void wake();
  // Returns once the site has every commit and setting so far. Fails if a try that began after the
  // call does, or with `still_wanted`, which it calls now and then.
  Status flush(const std::function<Status()>& still_wanted);
  // Flushes, deletes with no grace, and frees the site for another writer. No commit may follow.
  Status release();

  CommitNumber sent_commit() const;
  // Of the last try.
  std::optional<Error> failure() const;
  bool is_fenced() const { return fenced_; }

 private:
  void work();
  Status send(bool closing);
  Status confirm();
  Status survey(const Timeline& timeline);
  Status send_commits(const State& state);

  Parts parts_;

  // The thread's own.
  WriterLease lease_;
  bool surveyed_ = false;
  std::vector<run_format::Range> sent_runs_;
  std::string sent_settings_;
  std::map<std::string, StagedStore::Moment> doomed_runs_;
  StagedStore::Moment confirmed_at_;

  std::atomic<bool> fenced_ = false;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool wanted_ = true;
  bool closing_ = false;
  uint64_t tries_begun_ = 0;
  uint64_t tries_ended_ = 0;
  CommitNumber sent_commit_;
  std::optional<Error> failure_;
  std::thread thread_;
};

}  // namespace packfs

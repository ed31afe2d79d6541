#pragma once

#include <mutex>

#include "index/table/versioned_overlay.h"
#include "packer/engine/replay.h"
#include "packer/engine/view.h"

namespace packfs {

// What no commit has taken yet.
struct Unsealed {
  uint64_t bytes = 0;  // of log
  uint64_t memory_bytes = 0;
  Time since;  // of the oldest change, if there are bytes
};

// The tree as users see it: the last commit, and over it in memory the changes in the log. Its lock
// covers memory only, so a reader never waits for another's disk or network. Thread-safe, but one
// thread at a time may change it.
class LiveTree {
 public:
  explicit LiveTree(const Replayed& start) { move_to(start); }

  View view();
  Unsealed unsealed() const;
  KernelReferences& references() { return references_; }

  // The rest is for the thread that changes it.
  const State::Pointer& base() const { return base_; }
  VersionedOverlay& changes() { return *changes_; }
  // Shows edits that lie on changes().newest(), and are the last of `backlog`.
  void show(Overlay&& edits, const Backlog& backlog, uint64_t log_end);
  void move_to(const Replayed& replayed);
  // Call it before showing anything that is in a new segment.
  void set_log(std::shared_ptr<const LogReader> log);

 private:
  Unsealed measure(const Backlog& backlog, uint64_t log_end) const;

  KernelReferences references_;
  mutable std::mutex mutex_;
  State::Pointer base_;
  std::shared_ptr<VersionedOverlay> changes_;
  std::shared_ptr<const LogReader> log_;
  Unsealed unsealed_;
};

}  // namespace packfs

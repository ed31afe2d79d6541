#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <span>

#include "index/tree/change.h"
#include "packer/engine/live_tree.h"
#include "packer/engine/quota.h"
#include "packer/engine/space_guard.h"
#include "packer/engine/storage/log.h"

namespace packfs {

// Tells a later process whether a change got into the log before this one was killed. It did if the
// log that the later one recovers goes beyond `position`.
struct ChangeTrace {
  std::atomic<bool> begun;
  uint64_t position;
  Ino ino;  // that the change returns
};

// The one way into the live tree: it validates a change, appends it to the log, and only then shows
// it. Thread-safe.
class TreeWriter {
 public:
  // Asked before each change, with no lock held. It may wait, or refuse.
  using Gate = std::function<Status(const Change& change, uint64_t data_bytes)>;

  // `backlog` is what `live` has been replayed from.
  TreeWriter(LiveTree& live, std::unique_ptr<Log> log, Backlog backlog, SpaceGuard& space,
             Quota quota, Clock clock, Gate gate);

  // On return the change is in the log; after a failure nothing has changed. With `hold`, the inode
  // returned is held as by View::hold.
  Result<Inode> apply(Change change, bool hold = false);
  // Likewise, all or none. It returns the inode of the last.
  Result<Inode> apply_together(std::vector<Change> changes, bool hold = false,
                               ChangeTrace* trace = nullptr);
  // Returns how much was written, which is all unless a failure stopped it after a part. A trace is
  // for no more than one record of the log holds.
  Result<uint64_t> write(Ino ino, uint64_t offset, std::string_view data,
                         ChangeTrace* trace = nullptr);
  // Makes every change so far survive a power cut.
  Status sync() { return log_->sync(); }
  // Why changes are refused until all of the log is sealed, if they are.
  std::optional<Error> failure() const { return log_->failure(); }

  // Undoes holds. If they were all that kept the inode, it is removed together with others, and at
  // the latest by reclaim_released.
  void release(Ino ino, uint64_t count);
  void reclaim_released();
  // Removes the orphans that nobody holds.
  Status reclaim_orphans(const std::function<Status()>& after_each);

  // The rest is for the committer, one call at a time.

  struct Cut {
    std::shared_ptr<const VersionedOverlay::Version> changes;
    std::shared_ptr<const LogReader> log;
    uint64_t position = 0;
  };
  // Starts a new segment, and gives all that came before it.
  Result<Cut> cut();
  // Moves the live tree onto a newer state, by applying anew the changes that it lacks: exactly
  // what recovery would do. Does nothing if it is on that state.
  Status rebase(const State::Pointer& state);
  // Deletes the segments that the live tree no longer needs, or with `keep_files` renames them.
  Status drop_sealed_log(bool keep_files);
  // Keeps other threads' changes waiting for as long as the result is held.
  std::unique_lock<std::recursive_mutex> pause() { return std::unique_lock(mutex_); }
  // While changes that are not in the log may or may not be committed, none can be logged on top.
  void set_in_doubt(bool in_doubt) { in_doubt_ = in_doubt; }

 private:
  struct Validated {
    Transaction transaction;
    Overlay edits;
    Inode inode;
    std::vector<Ino> orphaned;
  };

  Result<Validated> validate(std::vector<Change> changes, bool has_data,
                             std::shared_ptr<const Table> tree, uint64_t position) const;
  Result<Inode> append(std::vector<Change> asked, std::string_view data, bool hold,
                       ChangeTrace* trace = nullptr);
  Status reclaim(std::span<const Ino> candidates);

  LiveTree& live_;
  const std::unique_ptr<Log> log_;
  SpaceGuard& space_;
  const Quota quota_;
  const Clock clock_;
  const Gate gate_;
  std::atomic<bool> in_doubt_ = false;
  std::recursive_mutex mutex_;
  Backlog backlog_;
  std::set<Ino> released_;
};

// Whatever else may free space, and must get through on a full disk.
bool adds_data(const Change& change);

}  // namespace packfs

#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "index/tree/change.h"
#include "index/tree/tree.h"
#include "packer/engine/commit/content_reader.h"
#include "packer/engine/commit/state.h"
#include "packer/engine/kernel_references.h"
#include "packer/engine/storage/log.h"

namespace packfs {

// One consistent look at a tree. A view of a writer's live tree keeps all changes waiting: be
// brief.
class View {
 public:
  // Of a table that does not change.
  View(std::shared_ptr<const Table> table, Sources sources)
      : table_(std::move(table)), sources_(std::move(sources)) {}

  Tree tree() const { return Tree(*table_); }
  const Table& table() const { return *table_; }
  const std::shared_ptr<const Table>& shared_table() const { return table_; }
  const Sources& sources() const { return sources_; }
  // Keeps an inode, even after its last name is gone, until it is released.
  void hold(Ino ino) const {
    if (references_ == nullptr) return;
    const auto lock = lock_ ? std::unique_lock<std::mutex>() : std::unique_lock(*lock_.mutex());
    references_->add(ino);
  }
  // Ends the view. The extents that it gave stay readable through the result.
  Sources end() && {
    table_.reset();
    lock_ = {};
    return std::move(sources_);
  }

 private:
  friend class LiveTree;

  std::unique_lock<std::mutex> lock_;
  std::shared_ptr<const Table> table_;
  Sources sources_;
  KernelReferences* references_ = nullptr;
};

// What no commit has taken yet.
struct Unsealed {
  uint64_t bytes = 0;  // of log
  uint64_t memory_bytes = 0;
  Time since;  // of the oldest change, if there are bytes
};

// The tree as users see it: the last commit, and over it in memory the changes in the log.
// Thread-safe, but the caller serializes cut, uncut and rebase.
class LiveTree {
 public:
  struct Options {
    bool read_only = false;
    bool skip_damage = false;
    bool ignore_log = false;  // only if read-only
  };

  // Replays the log onto `state`.
  static Result<std::unique_ptr<LiveTree>> recover(Disk& disk, const std::string& log_directory,
                                                   State::Pointer state, Options options);
  // Bytes of log that recovery had to skip or could not apply.
  uint64_t lost_bytes() const { return lost_bytes_; }
  // Null if read-only.
  Log* log() const { return log_.get(); }

  View view();
  Unsealed unsealed() const;

  // Validates the change, appends it to the log and then shows it. A Write with `data` gets that
  // as its content. With `hold`, the inode returned is held.
  Result<Inode> apply(Time time, Change change, std::string_view data, bool hold);
  // Returns whether that leaves an orphan that nobody holds, which is now to be reclaimed.
  bool release(Ino ino, uint64_t count);
  std::vector<Ino> held() const;
  // The orphans that nobody holds; release will tell of the others. With `release_all`, nobody
  // holds any.
  Result<std::vector<Ino>> free_orphans(bool release_all);

  struct Cut {
    std::shared_ptr<Overlay> changes;  // fixed from now on
    std::shared_ptr<const LogReader> log;
    uint64_t position = 0;
  };
  // Starts a new segment, and sets all before it apart for a seal.
  Result<Cut> cut();
  // After a seal that failed.
  void uncut(const Cut& cut);
  // Moves onto a newer state by applying anew the changes that it lacks: exactly what recovery
  // would do. Does nothing if it is on that state.
  Status rebase(const State::Pointer& state);

 private:
  struct Logged {
    uint64_t position;
    std::string transaction;
  };

  LiveTree() = default;

  void remember(uint64_t position, Time time, std::string transaction);
  size_t first_logged_from(uint64_t position) const;

  std::unique_ptr<Log> log_;
  std::shared_ptr<const LogReader> recovered_log_;  // if read-only
  uint64_t lost_bytes_ = 0;

  mutable std::mutex mutex_;
  State::Pointer base_;
  std::shared_ptr<Overlay> overlay_;  // on base_, or during a seal on the cut
  std::deque<Logged> logged_;
  uint64_t log_end_ = 0;
  uint64_t logged_memory_bytes_ = 0;
  uint64_t cut_memory_bytes_ = 0;
  Time since_;
  KernelReferences references_;
  std::set<Ino> held_orphans_;
};

}  // namespace packfs

#pragma once

// Recovery: applying the log to the last commit.

#include <deque>

#include "index/table/overlay.h"
#include "packer/engine/commit/state.h"
#include "packer/engine/storage/store_directory.h"
#include "packer/format/log_reader.h"

namespace packfs {

// The transactions in the log that no commit has taken yet.
class Backlog {
 public:
  struct Logged {
    uint64_t position;
    std::string transaction;
  };

  void add(Time time, Logged logged);
  // Applies it to `tree` and adds it, or does neither.
  Status replay(Logged logged, const std::shared_ptr<Overlay>& tree);

  const std::deque<Logged>& transactions() const { return transactions_; }
  uint64_t memory_bytes() const { return memory_bytes_; }
  // Of the oldest, if there is any.
  Time since() const { return since_; }

 private:
  std::deque<Logged> transactions_;
  uint64_t memory_bytes_ = 0;
  Time since_;
};

// A state, with what the log adds to it.
struct Replayed {
  // With nothing added.
  explicit Replayed(State::Pointer base);

  State::Pointer state;
  std::shared_ptr<Overlay> tree;
  Backlog backlog;
  std::shared_ptr<const LogReader> log;  // null if it was not read
  LogExtent extent;                      // what could not be applied counts as lost
};

// Writes nothing. Damage fails with kDamaged, unless `skip_damage`.
Result<Replayed> replay_log(const StoreDirectory& directory, const State::Pointer& state,
                            OpenMode mode, bool skip_damage,
                            const StoreKey::Pointer& key = nullptr);

}  // namespace packfs

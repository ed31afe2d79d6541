#pragma once

#include <mutex>

#include "packer/engine/commit/committed_state.h"
#include "packer/engine/live_tree.h"

namespace packfs {

// Hands out views of the live tree and of past ones, and reads files in them. Thread-safe.
class TreeReader {
 public:
  // Pins bind only a writer in the same process. Beside another, what a view refers to may be
  // repacked or merged away, and is then looked for where that writer has put it.
  enum class Writer : uint8_t { kHere, kElsewhere };

  TreeReader(CommittedState& committed, LiveTree& live, uint64_t cache_bytes, Writer writer);

  View view();
  // The tree at a commit. Fails with ERANGE unless that is retained or has a snapshot.
  Result<View> view_at(CommitNumber commit);

  // Fewer than `count` bytes only at the end of the file.
  Result<std::string> read(const View& view, Ino ino, uint64_t offset, uint64_t count);

  // The last commit's state, or a later one that a read has had to turn to.
  State::Pointer newest_known() const;

  // Closes a deleted container, whose space is held while it is open.
  void forget(ContainerId id) { contents_.forget(id); }

 private:
  // The tree at a commit, read from a newer state once the runs of this one are gone.
  std::shared_ptr<const Table> lasting(const State::Pointer& state, CommitNumber commit,
                                       std::optional<Commit> known);
  // The newest state known here, if it is not `failed`; else one read from the store, or null if
  // that has nothing newer.
  State::Pointer state_after(const State* failed);

  CommittedState& committed_;
  LiveTree& live_;
  const Writer writer_;
  ContentReader contents_;
  mutable std::mutex mutex_;
  State::Pointer newest_;
};

}  // namespace packfs

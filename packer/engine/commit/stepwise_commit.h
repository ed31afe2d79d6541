#pragma once

#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/commit/committed_state.h"

namespace packfs {

// One commit that is too large for memory. Each step is built and finished as a commit is, on the
// steps before it, and its edits wait in nameless files until all are published together. No other
// commit may be made meanwhile. After a failure, destroy it. Not thread-safe.
class StepwiseCommit {
 public:
  StepwiseCommit(CommittedState& committed, const StoreDirectory& directory, CommitKind kind,
                 Time time);

  bool is_empty() const { return steps_.empty(); }
  CommitBuilder next_step() const;
  // Takes a finished step, and the pin of its leaf object.
  Status add(CommitBuilder& step, Pins::Pin pin);
  Status publish();

 private:
  Result<Run::Pointer> set_aside(Cursor& edits);

  CommittedState& committed_;
  const StoreDirectory directory_;
  const State::Pointer base_;
  const Commit commit_;
  // Its own, since no cache may outlive leaves whose numbers are never published.
  const std::shared_ptr<LeafReader> leaves_;

  Timeline::Runs steps_;
  State::Pointer state_;
  uint64_t feed_blocks_ = 0;
  std::vector<Pins::Pin> pins_;
  std::vector<Container> retired_;
};

// Removes the steps that a crash has left. No such commit may be under way.
Status clear_scratch(const StoreDirectory& directory);

// Writes a run that has no name, and takes space for as long as it is held. The caller holds the
// maintenance lock.
Result<Run::Pointer> set_run_aside(CommittedState& committed, const StoreDirectory& directory,
                                   CommitNumber commit, Cursor& edits);

}  // namespace packfs

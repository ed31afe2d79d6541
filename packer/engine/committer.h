#pragma once

#include <functional>
#include <mutex>

#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/health.h"
#include "packer/engine/live_settings.h"
#include "packer/engine/replication.h"
#include "packer/engine/tree_reader.h"
#include "packer/engine/tree_writer.h"

namespace packfs {

// Makes commits, one at a time: it seals the log, builds a commit, has it published, and moves the
// live tree onto it. The order of writes is stated in docs/architecture.md. Thread-safe.
class Committer {
 public:
  struct Parts {
    CommittedState& committed;
    LiveTree& live;
    TreeReader& reader;
    TreeWriter& writer;
    LiveSettings& settings;
    SpaceGuard& space;
    Health& health;
    Replication& replication;
    Clock clock;
  };
  using Build = std::function<Status(CommitBuilder&)>;

  // The log before `damaged_log_end` is kept for a person to look at, once it is sealed.
  Committer(Parts parts, uint64_t damaged_log_end)
      : parts_(std::move(parts)), damaged_log_end_(damaged_log_end) {}

  // Packs and commits every change so far. Writes nothing if there is none.
  Status seal();
  Status seal_if_due();
  // Seals if `needed` still says so when no other commit is under way. In the second of a failure,
  // it repeats that instead, so that writers do not each wait for one.
  Status seal_if(const std::function<bool()>& needed);
  // Whether the unsealed changes are `times` as many as one seal should take.
  bool is_full(uint64_t times) const;

  // Removes the orphans that nobody holds, and seals as often as that takes.
  Status reclaim_orphans();

  // Makes a commit of what `build` does, unless that is nothing. It must not change what the tree
  // shows: unsealed changes are applied on top afterwards.
  Status commit(CommitKind kind, const Build& build);
  // The same for work that does change the tree. It seals first, and other writers wait meanwhile.
  Status commit_exclusively(CommitKind kind, const Build& build);
  // The same for one commit of any size. `steps` calls its argument for each part of the work,
  // which sees the parts before it, and stops at the first failure.
  using Steps = std::function<Status(const std::function<Status(const Build&)>& step)>;
  Status commit_in_steps(CommitKind kind, const StoreDirectory& directory, const Steps& steps);
  // Runs `work` while no commit is under way, moves to the state that it leaves, and deletes the
  // containers that are free to go.
  Status between_commits(const std::function<Status(CommittedState&)>& work);

  // Commits keep history, whatever the settings say, for as long as the result is held.
  std::shared_ptr<void> hold_history();

 private:
  Status seal_locked();
  Status seal_cut(const TreeWriter::Cut& cut);
  Result<Pins::Pin> finish(CommitBuilder& commit);
  Status publish(CommitBuilder& commit);
  // Runs `work` on a sealed tree while other writers wait. It says whether it tries to publish.
  Status exclusively(const std::function<Status(bool& publishes)>& work);
  Status move_to_last_commit();

  const Parts parts_;
  std::mutex mutex_;
  uint64_t damaged_log_end_;
  std::weak_ptr<void> history_hold_;
  Status last_seal_;
  Time last_seal_at_;
};

}  // namespace packfs

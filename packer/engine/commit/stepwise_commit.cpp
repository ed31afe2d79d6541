#include "packer/engine/commit/stepwise_commit.h"

#include "packer/objects/encryption/encrypted_store.h"
#include "packer/objects/local_store.h"

namespace packfs {

StepwiseCommit::StepwiseCommit(CommittedState& committed, const StoreDirectory& directory,
                               CommitKind kind, Time time)
    : committed_(committed),
      directory_(directory),
      base_(committed.state()),
      commit_(CommitBuilder(base_, kind, time).head().commit),
      leaves_(std::make_shared<LeafReader>(committed.store(), committed.damage(), kMiB,
                                           [](ContainerId /*id*/) { return true; })),
      state_(base_) {}

CommitBuilder StepwiseCommit::next_step() const {
  CommitBuilder step(state_, commit_.kind, commit_.time);
  step.head().commit = commit_;
  step.feed_blocks_of_steps() = feed_blocks_;
  return step;
}

Status StepwiseCommit::add(CommitBuilder& step, Pins::Pin pin) {
  Commit& commit = step.head().commit;
  if (!is_empty()) {
    commit.files += state_->head().commit.files;
    commit.bytes += state_->head().commit.bytes;
  }
  step.overlay().put(commit_key(commit.number), encode(commit));
  committed_.add_head(step);
  feed_blocks_ = step.feed_blocks_of_steps().value_or(0);
  if (pin) pins_.push_back(std::move(pin));
  std::ranges::copy(step.retired(), back_inserter(retired_));

  steps_.push_back(TRY(set_aside(*step.overlay().seek_edits({}, {}))));
  // Each run stays over twice as large as the next, so that a look-up asks only a few.
  while (steps_.size() > 1 &&
         steps_.end()[-2]->summary().records <= 2 * steps_.back()->summary().records) {
    const Run::Pointer merged = TRY(set_aside(*merge_runs(std::span(steps_).last(2))));
    steps_.pop_back();
    steps_.back() = merged;
  }
  Timeline::Runs runs = base_->timeline().runs();
  std::ranges::copy(steps_, back_inserter(runs));
  state_ = std::make_shared<const State>(step.head(), Timeline(std::move(runs)), leaves_);
  return {};
}

Result<Run::Pointer> StepwiseCommit::set_aside(Cursor& edits) {
  return set_run_aside(committed_, directory_, commit_.number, edits);
}

Status StepwiseCommit::publish() { return committed_.publish(state_->head(), steps_, retired_); }

Result<Run::Pointer> set_run_aside(CommittedState& committed, const StoreDirectory& directory,
                                   CommitNumber commit, Cursor& edits) {
  Disk& disk = directory.disk();
  TRY(clear_scratch(directory));
  TRY(disk.make_directory(directory.scratch_path()));
  std::shared_ptr<ObjectStore> scratch =
      std::make_shared<LocalStore>(disk, directory.scratch_path());
  if (committed.key()) scratch = with_encryption(scratch, committed.key(), {run_format::kFolder});
  const auto run = Run::write(*scratch, {committed.state()->head().store_id, {commit, commit}},
                              edits, committed.run_cache());
  TRY(clear_scratch(directory));
  return run;
}

Status clear_scratch(const StoreDirectory& directory) {
  Disk& disk = directory.disk();
  const std::string folder = directory.scratch_path() + "/" + run_format::kFolder;
  for (const DirectoryEntry& file : disk.list(folder).value_or(std::vector<DirectoryEntry>()))
    TRY(disk.remove(folder + "/" + file.name));
  TRY(disk.remove(folder));
  return disk.remove(directory.scratch_path());
}

}  // namespace packfs

#pragma once

#include <span>

#include "packer/engine/storage/run.h"

namespace packfs {

// The committed state, read straight from a checkpoint and the runs after it. It needs no lock and
// writes nothing to be opened. Immutable and thread-safe.
class Timeline final : public Table {
 public:
  using Runs = std::vector<Run::Pointer>;  // oldest first

  explicit Timeline(Runs runs) : runs_(std::move(runs)) {}

  // The runs that lead to the newest commit in the store, as few as can be read. Fails with
  // kDamaged if they do not reach back to a checkpoint.
  static Result<Timeline> open(ObjectStore& store, uint64_t store_id,
                               const std::shared_ptr<RunCache>& cache);
  // The ranges in the store, by their first commit.
  static Result<std::vector<run_format::Range>> list(ObjectStore& store);

  Result<std::string> get(std::string_view key) const override;
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override;

  const Runs& runs() const { return runs_; }
  // In all runs, replaced and deleted ones included.
  uint64_t records() const;
  // Those with any commit after `commit`.
  Runs runs_after(CommitNumber commit) const;
  // With `run` added, in place of those that it covers.
  Timeline with(const Run::Pointer& run) const;

  // The newest runs that are worth merging now, if any. Each record is rewritten a logarithmic
  // number of times, and the runs stay logarithmic in number.
  std::span<const Run::Pointer> runs_to_merge() const;
  // Whether deletions make up so much of it that a checkpoint pays.
  bool is_hollow() const;

  // Deletes the runs in the store that these cover, once the checkpoint has both its copies.
  Status remove_covered(ObjectStore& store) const;

 private:
  Runs runs_;
};

// Runs `read` again whenever it fails and the store's timeline has moved on meanwhile: a writer
// elsewhere may delete runs that were listed and not opened yet.
template <class Read>
auto despite_merging(ObjectStore& store, const Read& read) -> decltype(read()) {
  while (true) {
    const auto before = TRY(Timeline::list(store));
    auto outcome = read();
    if (outcome || TRY(Timeline::list(store)) == before) return outcome;
  }
}

// The edits of consecutive runs as one.
std::unique_ptr<Cursor> merge_runs(std::span<const Run::Pointer> runs, std::string_view prefix = {},
                                   std::string_view from = {});
run_format::Identity merged_identity(std::span<const Run::Pointer> runs);

}  // namespace packfs

#include "packer/engine/storage/timeline.h"

#include <algorithm>

namespace packfs {
namespace {

using run_format::Range;

// A run is merged with the newer ones once they hold this many times its records.
constexpr uint64_t kMergeGrowth = 3;
constexpr size_t kFewestToMerge = 4;
constexpr size_t kMostRuns = 24;
constexpr uint64_t kFewDeletions = 4096;

bool covers(Range outer, Range inner) {
  return outer.first <= inner.first && inner.last <= outer.last;
}

}  // namespace

Result<std::vector<Range>> Timeline::list(ObjectStore& store) {
  std::vector<Range> ranges;
  for (const DirectoryEntry& object : TRY(store.list(run_format::kFolder))) {
    if (const auto range = run_format::parse_name(object.name)) ranges.push_back(*range);
  }
  std::ranges::sort(ranges);
  ranges.erase(std::unique(ranges.begin(), ranges.end()), ranges.end());
  return ranges;
}

Result<Timeline> Timeline::open(ObjectStore& store, uint64_t store_id,
                                const std::shared_ptr<RunCache>& cache) {
  const std::vector<Range> ranges = TRY(list(store));
  if (ranges.empty()) return fail(kDamaged, "the timeline is missing");
  Runs runs;
  CommitNumber wanted = std::ranges::max(ranges, {}, &Range::last).last;
  while (runs.empty() || !runs.back()->range().is_checkpoint()) {
    Result<Run::Pointer> run = fail(kDamaged, "commit {} is missing from the timeline", wanted);
    for (const Range range : ranges) {
      if (range.last == wanted && run.failed_with(kDamaged)) run = Run::open(store, range, cache);
    }
    const run_format::Identity& identity = TRY(run)->identity();
    if (identity.store_id != store_id) {
      return fail(EINVAL,
                  "the timeline is that of store {:016x}, but the settings say id = {:016x}",
                  identity.store_id, store_id);
    }
    if (!runs.empty() && runs.back()->identity().parent_hash != identity.hash) {
      return fail(kDamaged, "commit {} does not follow from commit {}", wanted + 1, wanted);
    }
    wanted = identity.range.first - 1;
    runs.push_back(*run);
  }
  std::ranges::reverse(runs);
  return Timeline(std::move(runs));
}

Result<std::string> Timeline::get(std::string_view key) const {
  for (auto run = runs_.rbegin(); run != runs_.rend(); ++run) {
    if (auto value = TRY((*run)->find(key))) return std::move(*value);
  }
  return std::string();
}

std::unique_ptr<Cursor> Timeline::seek(std::string_view prefix, std::string_view from) const {
  return merge_runs(runs_, prefix, from);
}

Timeline::Runs Timeline::runs_after(CommitNumber commit) const {
  return {std::ranges::partition_point(
              runs_, [&](const auto& run) { return run->range().last <= commit; }),
          runs_.end()};
}

Timeline Timeline::with(const Run::Pointer& run) const {
  Runs runs = runs_;
  std::erase_if(runs, [&](const Run::Pointer& old) { return covers(run->range(), old->range()); });
  runs.push_back(run);
  std::ranges::sort(runs, {}, [](const Run::Pointer& each) { return each->range(); });
  return Timeline(std::move(runs));
}

uint64_t Timeline::records() const {
  uint64_t records = 0;
  for (const Run::Pointer& run : runs_) records += run->summary().records;
  return records;
}

bool Timeline::is_hollow() const {
  uint64_t deletions = 0;
  for (const Run::Pointer& run : runs_) deletions += run->summary().deletions;
  // Each deletion also leaves dead the record that it deletes.
  return deletions > kFewDeletions && 8 * deletions > records();
}

std::span<const Run::Pointer> Timeline::runs_to_merge() const {
  if (is_hollow()) return runs_;
  size_t chosen = runs_.size() > kMostRuns ? runs_.size() - kMostRuns / 2 : 0;
  uint64_t newer_records = 0;
  for (size_t count = 1; count <= runs_.size(); ++count) {
    const uint64_t records = runs_[runs_.size() - count]->summary().records;
    if (count >= kFewestToMerge && records * kMergeGrowth <= newer_records) {
      chosen = std::max(chosen, count);
    }
    newer_records += records;
  }
  return std::span(runs_).last(chosen);
}

Status Timeline::remove_covered(ObjectStore& store) const {
  TRY(runs_.front()->complete(store));
  for (const Range range : TRY(list(store))) {
    const bool covered = std::ranges::any_of(runs_, [&](const Run::Pointer& run) {
      return run->range() != range && covers(run->range(), range);
    });
    if (!covered) continue;
    for (const std::string& name : run_format::object_names(range)) TRY(store.remove(name));
  }
  return {};
}

std::unique_ptr<Cursor> merge_runs(std::span<const Run::Pointer> runs, std::string_view prefix,
                                   std::string_view from) {
  std::vector<std::unique_ptr<Cursor>> layers;
  for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
    layers.push_back((*run)->seek(prefix, from));
  }
  return merge_cursors(std::move(layers));
}

run_format::Identity merged_identity(std::span<const Run::Pointer> runs) {
  run_format::Identity identity = runs.front()->identity();
  identity.range.last = runs.back()->range().last;
  identity.hash = runs.back()->identity().hash;
  return identity;
}

}  // namespace packfs

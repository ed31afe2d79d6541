#include "packer/replication/mirror.h"

#include <algorithm>
#include <set>

namespace packfs {

Result<std::optional<run_format::Identity>> last_commit_in(ObjectStore& store) {
  const auto ranges = TRY(Timeline::list(store));
  if (ranges.empty()) return std::optional<run_format::Identity>();
  const run_format::Range newest = std::ranges::max(ranges, {}, &run_format::Range::last);
  return std::optional(TRY(Run::open(store, newest, std::make_shared<RunCache>(0)))->identity());
}

Result<Lineage> lineage_of(const run_format::Identity& commit, const Timeline& source) {
  const Head head = TRY(load_head(source));
  if (commit.store_id != head.store_id || commit.range.last > head.commit.number) {
    return Lineage::kOther;
  }
  const auto known = TRY(find_record<Commit>(source, commit_key(commit.range.last)));
  if (!known) return Lineage::kForgotten;
  return known->hash == commit.hash ? Lineage::kAncestor : Lineage::kOther;
}

Result<std::vector<std::string>> mirror_timeline(const Timeline& source, ObjectStore& destination,
                                                 bool in_use) {
  std::set<std::string> others;
  std::optional<CommitNumber> last;
  for (const DirectoryEntry& object : TRY(destination.list(run_format::kFolder))) {
    const auto range = run_format::parse_name(object.name);
    if (!range) continue;
    others.insert(run_format::kFolder + "/" + object.name);
    last = std::max(last.value_or(0), range->last);
  }
  for (std::span<const Run::Pointer> runs = source.runs(); !runs.empty(); runs = runs.subspan(1)) {
    const Run& run = *runs.front();
    if (in_use && run.range().last > last && runs.size() > 1) {
      // The states on the way may need containers that are gone, so one run leaps over them.
      const run_format::Identity leap = merged_identity(runs);
      TRY(Run::write(destination, leap, *merge_runs(runs), std::make_shared<RunCache>(0)));
      for (const std::string& name : run_format::object_names(leap.range)) others.insert(name);
      last = leap.range.last;
    }
    for (const std::string& name : run_format::object_names(run.range())) {
      if (others.erase(name) == 0) TRY(run.copy_to(destination, name));
    }
  }
  return std::vector(others.begin(), others.end());
}

}  // namespace packfs

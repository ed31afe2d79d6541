#include "packer/integrity/erasure/erase.h"

#include "packer/engine/deferred_feed.h"
#include "packer/engine/storage/object_listing.h"
#include "packer/history/remove.h"
#include "packer/integrity/erasure/container_search.h"
#include "packer/integrity/erasure/feed_search.h"
#include "packer/integrity/erasure/forgetting.h"
#include "packer/integrity/erasure/quarantine.h"
#include "packer/integrity/erasure/trace.h"
#include "packer/integrity/erasure/wiping.h"
#include "packer/replication/erased_cache.h"
#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

std::string some_of(const PathSet& paths) {
  constexpr size_t kMostNamed = 100;
  std::string text;
  for (size_t count = 0; const std::string& path : paths) {
    if (count++ == kMostNamed)
      return text + fmt::format("\n  and {} more", paths.size() - kMostNamed);
    text += "\n  " + printable(path);
  }
  return text;
}

std::vector<ErasedName> names_in(const Trace& trace, const PathSet& paths, CommitNumber commit) {
  std::vector<ErasedName> names = trace.earlier_names;
  for (const std::string& path : paths) names.push_back({commit, /*listed=*/true, path});
  return names;
}

// A snapshot may hold an old version under a name that only the feed still links to its path.
Result<std::vector<Stay>> stays_in_feed(const State& state, const PathSet& paths,
                                        const Progress& progress) {
  if (TRY(protected_commits(state)).empty()) return std::vector<Stay>();
  SoughtPaths unused;
  return TRY(search_feed(state, names_in({}, paths, state.commit()), unused, progress)).earlier;
}

Result<Trace> trace_unless_named_elsewhere(const Table& table, const PathSet& paths,
                                           std::span<const Stay> earlier,
                                           const Progress& progress) {
  Trace trace = TRY(trace_paths(table, paths, earlier, progress));
  if (trace.other_names.empty()) return trace;
  return fail(EMLINK,
              "nothing was erased, since the same files also have these names, as hard links or "
              "after a rename; list them too, or replace them with copies:{}",
              some_of(trace.other_names));
}

void note_trace(const Trace& trace, ErasureReceipt& receipt) {
  receipt.files = trace.files;
  receipt.directories = trace.directories;
  receipt.bytes = trace.bytes;
  receipt.snapshots.assign(trace.snapshots.begin(), trace.snapshots.end());
}

Result<std::vector<std::string>> other_holders(const Volume& volume, const Trace& trace) {
  const State::Pointer state = volume.state();
  std::vector<std::string> shared = TRY(holders_of_shared(*state, state->rows(), trace));
  if (!volume.settings().dedupes() && !TRY(has_sharing(*state))) return shared;
  std::vector<std::string> all;
  std::ranges::set_union(shared, TRY(holders_of_equal(*state, trace)), back_inserter(all));
  return all;
}

Erasure joined(Erasure erasure, const Trace& trace, CommitNumber commit) {
  std::set<ContainerId> containers = trace.containers;
  containers.insert(erasure.containers.begin(), erasure.containers.end());
  return {
      commit, Erasure::Stage::kSearching, erasure.finished, {containers.begin(), containers.end()}};
}

// Where the names and bytes are that the tree no longer leads to.
struct Findings {
  SoughtPaths sought;
  FeedFindings feed;
  ContainerFindings containers;
};

Result<Findings> search(Volume& volume, const Erasure& erasure,
                        const std::vector<ErasedName>& names, const Progress& progress,
                        ErasureReceipt& receipt) {
  Findings found;
  for (const ErasedName& name : names) found.sought.all.insert(name.path);
  found.feed = TRY(search_feed(*volume.state(), names, found.sought, progress));
  found.containers = TRY(search_containers(volume, erasure, found.sought, progress));
  receipt.earlier_names = found.sought.all;
  for (const ErasedName& name : names) {
    if (name.listed) receipt.earlier_names.erase(name.path);
  }
  receipt.feed_events = found.feed.events;
  receipt.searched_containers = found.containers.searched;
  receipt.rewritten_containers = found.containers.holding.size();
  // One that held nothing else has gone with them.
  for (const ContainerId id : erasure.containers)
    receipt.rewritten_containers += TRY(volume.state()->get(container_key(id))).empty() ? 1 : 0;
  receipt.doubtful_containers = found.containers.doubtful;
  receipt.damaged = found.containers.unreadable;
  std::ranges::copy(found.feed.renamed_away, back_inserter(receipt.same_bytes));
  return found;
}

void note_quarantine(const SiftedQuarantine& sifted, ErasureReceipt& receipt) {
  receipt.set_aside = sifted.changed;
  std::ranges::copy(sifted.doubts, back_inserter(receipt.unsearched));
}

Status note_work_under_way(Volume& volume, ErasureReceipt& receipt) {
  if (!TRY(RunningJobs::in(volume.committed().store())).ids.empty())
    receipt.unsearched.emplace_back("what running jobs have packed and not committed");
  if (const size_t open = TRY(volume.reader().view().tree().orphans()).size(); open > 0) {
    receipt.unsearched.push_back(
        fmt::format("{} deleted files that are still open, if history has no name for them", open));
  }
  return {};
}

class Eraser {
 public:
  Eraser(WritableVolume& volume, const Progress& progress) : volume_(volume), progress_(progress) {}

  Status begin(const PathSet& paths) {
    TRY(complete_feed(volume_.committed(), volume_.committer(), progress_));
    const std::vector<Stay> earlier = TRY(stays_in_feed(*volume_.state(), paths, progress_));
    Trace trace;
    TRY(volume_.bulk_editor().commit_in_steps(
        in_format_of(volume_, CommitKind::kErase), volume_.directory(),
        [&](const BulkEditor::Step& step) -> Status {
          const State::Pointer sealed = volume_.state();
          trace = TRY(trace_unless_named_elsewhere(*sealed, paths, earlier, progress_));
          TRY(remove_for_good(*sealed, paths, step, progress_));
          TRY(forget_inodes(volume_.bulk_editor(), step, trace.inodes, progress_));
          return step([](Overlay&, Time) { return Status(); },
                      [&](CommitBuilder& commit) { return record(commit, trace, paths); });
        }));
    note_trace(trace, receipt);
    receipt.same_bytes = TRY(other_holders(volume_, trace));
    return {};
  }

  Status finish() {
    Erasure erasure = TRY(load_erasure(*volume_.state()));
    if (erasure.stage == Erasure::Stage::kFinished) return {};
    if (erasure.stage == Erasure::Stage::kSearching) TRY(remove_by_name(erasure));
    std::ranges::move(TRY(wipe_needless(volume_, progress_)), back_inserter(receipt.damaged));
    TRY(note_work_under_way(volume_, receipt));
    TRY(move_on({erasure.commit, Erasure::Stage::kFinished, erasure.commit}, [](Overlay&) {}));
    if (!volume_.url().empty()) TRY(drop_erased_from_cache(volume_.directory(), *volume_.state()));
    return volume_.replication().flush(progress_);
  }

  ErasureReceipt receipt;

 private:
  static Status record(CommitBuilder& commit, const Trace& trace, const PathSet& paths) {
    const CommitNumber number = commit.head().commit.number;
    commit.overlay().put(std::string(keys::kErasure),
                         encode(joined(TRY(load_erasure(*commit.base())), trace, number)));
    for (const ErasedName& name : names_in(trace, paths, number))
      record_name(commit.overlay(), name);
    return commit.base()->scan(keys::kExpiryRules, [&](std::string_view key, auto) {
      if (find_around(paths, key.substr(keys::kExpiryRules.size())) != nullptr)
        commit.overlay().erase(std::string(key));
      return true;
    });
  }

  Status move_on(const Erasure& next, const std::function<void(Overlay&)>& edit) {
    return volume_.committer().commit(CommitKind::kClean, [&](CommitBuilder& commit) {
      commit.overlay().put(std::string(keys::kErasure), encode(next));
      edit(commit.overlay());
      return Status();
    });
  }

  // The feed is changed last, as the earlier names that it tells are needed until then.
  Status remove_by_name(const Erasure& erasure) {
    TRY(complete_feed(volume_.committed(), volume_.committer(), progress_));
    const auto names = TRY(recorded_names(*volume_.state()));
    Findings found = TRY(search(volume_, erasure, names, progress_, receipt));
    for (const Container& container : found.containers.holding) TRY(rewrite(container));
    note_quarantine(TRY(sift_quarantine(volume_, found.sought, /*dry_run=*/false, progress_)),
                    receipt);
    return move_on({erasure.commit, Erasure::Stage::kWiping, erasure.finished},
                   [&](Overlay& commit) {
                     for (auto& [key, block] : found.feed.blocks) commit.put(key, block);
                     for (const ErasedName& name : names) forget_name(commit, name);
                   });
  }

  Status rewrite(const Container& container) {
    RepackReport report;
    TRY(move_contents_out({volume_, progress_, report}, container));
    if (TRY(volume_.state()->get(container_key(container.id))).empty()) return {};
    receipt.damaged.push_back(fmt::format(
        "{} cannot go while other files in it are damaged; mend or erase those, and erase again",
        container_format::object_name(container)));
    return {};
  }

  WritableVolume& volume_;
  const Progress& progress_;
};

// A mistyped path must neither start the work nor get a receipt.
Status check_paths_are_known(Volume& volume, const PathSet& paths, const Progress& progress) {
  const State::Pointer state = volume.state();
  PathSet absent;
  for (const std::string& path : paths) {
    if (Tree(*state).resolve(path).failed_with(ENOENT)) absent.insert(path);
  }
  if (TRY(trace_paths(*state, absent, {}, progress)).found != absent)
    TRY(preview_erasure(volume, paths, /*ignore_missing=*/false, progress));
  return {};
}

}  // namespace

Result<ErasureReceipt> preview_erasure(Volume& volume, const PathSet& paths, bool ignore_missing,
                                       const Progress& progress) {
  const View view = volume.reader().view();
  const State::Pointer state = volume.state();
  const CommitNumber next = state->commit() + 1;
  const std::vector<Stay> earlier = TRY(stays_in_feed(*state, paths, progress));
  const Trace trace = TRY(trace_unless_named_elsewhere(*view.table(), paths, earlier, progress));
  ErasureReceipt receipt;
  note_trace(trace, receipt);
  receipt.same_bytes = TRY(other_holders(volume, trace));
  Findings found =
      TRY(search(volume, joined({}, trace, next), names_in(trace, paths, next), progress, receipt));
  note_quarantine(TRY(sift_quarantine(volume, found.sought, /*dry_run=*/true, progress)), receipt);
  TRY(note_work_under_way(volume, receipt));

  PathSet unknown;
  for (const std::string& path : paths) {
    if (!trace.found.contains(path) &&
        !found.sought.met.contains(*find_around(found.sought.all, path)))
      unknown.insert(path);
  }
  if (unknown.empty() || ignore_missing) return receipt;
  return fail(ENOENT,
              "nothing was erased, since the store has no trace of these paths; with "
              "--ignore-missing it goes on all the same:{}",
              some_of(unknown));
}

Result<ErasureReceipt> erase_paths(WritableVolume& volume, const PathSet& paths,
                                   bool ignore_missing, const Progress& progress) {
  const auto lock = TRY(volume.maintainer().take(progress));
  TRY(volume.committer().seal());
  // Whoever repeats an interrupted erasure names paths that are gone already.
  if (!ignore_missing && !TRY(erasure_is_unfinished(volume)))
    TRY(check_paths_are_known(volume, paths, progress));
  Eraser eraser(volume, progress);
  if (!paths.empty()) TRY(eraser.begin(paths));
  TRY(eraser.finish());
  return std::move(eraser.receipt);
}

Result<bool> erasure_is_unfinished(const Volume& volume) {
  return TRY(load_erasure(*volume.state())).stage != Erasure::Stage::kFinished;
}

Status finish_erasure(WritableVolume& volume, const Progress& progress) {
  if (!TRY(erasure_is_unfinished(volume))) return {};
  const auto lock = TRY(volume.maintainer().take(progress));
  return Eraser(volume, progress).finish();
}

}  // namespace packfs

#include "packer/upkeep/checkpoint.h"

#include "base/logging.h"

namespace packfs {
namespace {

Status replace_runs(WritableVolume& volume, const run_format::Identity& identity, Cursor& edits,
                    const Progress& progress) {
  CommittedState& committed = volume.committed();
  const auto remove = [&]() -> Status {
    for (const std::string& name : run_format::object_names(identity.range)) {
      TRY(committed.store().remove(name));
    }
    return {};
  };
  TRY(remove());  // what an earlier failure may have left
  const auto run = Run::write(committed.store(), identity, edits, committed.run_cache(), progress);
  if (!run) {
    log_failure(remove());
    return fail(run.error());
  }
  TRY(volume.committer().between_commits([&](CommittedState& locked) {
    locked.adopt(*run);
    return Status();
  }));
  return committed.state()->timeline().remove_covered(committed.store());
}

}  // namespace

Status write_checkpoint(WritableVolume& volume, const Progress& progress) {
  {
    const State::Pointer state = volume.state();
    const Timeline::Runs& runs = state->timeline().runs();
    if (runs.size() == 1) return {};
    // The timeline is the truth wherever it can be read.
    const Status written = replace_runs(volume, merged_identity(runs), *merge_runs(runs), progress);
    if (!written.failed_with(kDamaged) || state->index() == nullptr) {
      TRY(written);
    } else {
      log_error(written.error().message + "; writing a checkpoint from the index");
      TRY(replace_runs(volume, merged_identity(runs), *state->rows().seek({}, {}), progress));
    }
  }
  std::shared_ptr<Index> index;
  TRY(volume.committer().between_commits([&](CommittedState& committed) {
    index = committed.index();
    return Status();
  }));
  if (index) TRY(index->compact(progress));
  return volume.tidy(progress);
}

Status merge_timeline(WritableVolume& volume, const Progress& progress) {
  const Timeline timeline = volume.state()->timeline();
  const auto runs = timeline.runs_to_merge();
  if (runs.size() < 2) return {};
  if (timeline.is_hollow()) return write_checkpoint(volume, progress);
  const Status merged = replace_runs(volume, merged_identity(runs), *merge_runs(runs), progress);
  return merged.failed_with(kDamaged) ? write_checkpoint(volume, progress) : merged;
}

}  // namespace packfs

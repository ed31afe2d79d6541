#include "packer/upkeep/checkpoint.h"

#include "base/logging.h"

namespace packfs {
namespace {

Status replace_runs(Volume& volume, const run_format::Identity& identity, Cursor& edits) {
  CommittedState& catalog = volume.catalog();
  const auto remove = [&]() -> Status {
    for (const std::string& name : run_format::object_names(identity.range)) {
      TRY(catalog.store().remove(name));
    }
    return {};
  };
  TRY(remove());  // what an earlier failure may have left
  const auto run = Run::write(catalog.store(), identity, edits, catalog.block_cache());
  if (!run) {
    log_failure(remove());
    return fail(run.error());
  }
  TRY(volume.with_catalog([&](CommittedState& locked) {
    locked.adopt(*run);
    return Status();
  }));
  return catalog.state()->timeline().remove_covered(catalog.store());
}

}  // namespace

Status write_checkpoint(Volume& volume) {
  {
    const State::Pointer state = volume.catalog().state();
    const Timeline::Runs& runs = state->timeline().runs();
    if (runs.size() == 1) return {};
    // The timeline is the truth wherever it can be read.
    const Status written = replace_runs(volume, merged_identity(runs), *merge_runs(runs));
    if (!written.failed_with(kDamaged) || state->index() == nullptr) {
      TRY(written);
    } else {
      log_error(written.error().message + "; writing a checkpoint from the index");
      TRY(replace_runs(volume, merged_identity(runs), *state->seek({}, {})));
    }
  }
  std::shared_ptr<Index> index;
  TRY(volume.with_catalog([&](CommittedState& catalog) {
    index = catalog.index();
    return Status();
  }));
  if (index) index->compact();
  return volume.tidy();
}

Status merge_timeline(Volume& volume) {
  const Timeline timeline = volume.catalog().state()->timeline();
  const auto runs = timeline.runs_to_merge();
  if (runs.size() < 2) return {};
  if (timeline.is_hollow()) return write_checkpoint(volume);
  const Status merged = replace_runs(volume, merged_identity(runs), *merge_runs(runs));
  return merged.failed_with(kDamaged) ? write_checkpoint(volume) : merged;
}

}  // namespace packfs

#include "packer/replication/remote_backends.h"

#include "base/logging.h"
#include "packer/format/container_format.h"
#include "packer/replication/erased_cache.h"

namespace packfs {
namespace {

Status verify_runs(ObjectStore& remote, const State& state, CommitNumber until) {
  for (const Run::Pointer& run : state.timeline().runs()) {
    if (run->range().last > until) break;
    for (const std::string& name : run_format::object_names(run->range()))
      TRY(run->verify_copy(*TRY(remote.open_uncached(name))));
  }
  return {};
}

}  // namespace

std::shared_ptr<ObjectStore> DirectBackend::open_objects(const Settings& settings,
                                                         Safeguards& safeguards) {
  stored_ = std::make_shared<RemoteObjects>(remote_, writer_, directory().disk(),
                                            directory().cache_path(), settings.disk_cache_bytes);
  return objects_ = safeguards.around(stored_);
}

Status DirectBackend::attach(CommittedState& committed) {
  log_failure(drop_erased_from_cache(directory(), *committed.state()));
  return {};
}

Result<bool> DirectBackend::refresh() {
  const WriterRecord last = TRY(remote_.last_writer(writer_));
  if (last.remote_id != writer_.remote_id)
    return fail(EIO, "{} is another store now; mount it again", url());
  stored_->set_epoch(last.epoch);
  return std::exchange(writer_, last).epoch != last.epoch;
}

Status DirectBackend::verify_remote_timeline(const State& state) {
  return verify_runs(*objects_, state, state.commit());
}

std::shared_ptr<ObjectStore> StagedBackend::open_objects(const Settings& settings,
                                                         Safeguards& safeguards) {
  safeguards_ = &safeguards;
  const auto sent = safeguards.around(
      std::make_shared<RemoteObjects>(remote_, lease_.record, directory().disk(),
                                      directory().cache_path(), settings.disk_cache_bytes));
  return objects_ = std::make_shared<StagedStore>(*safeguards.local(), sent);
}

Status StagedBackend::attach(CommittedState& committed) {
  log_failure(drop_erased_from_cache(directory(), *committed.state()));
  committed.skip_ids_below(lease_.record.first_id);
  for (const Container& container : TRY(all_objects(*committed.state()))) {
    // A leaf object stays after it is sent, but is made for the very commit that names it.
    if ((holds_leaves(container.id) && container.generation <= lease_.sent_commit) ||
        objects_->local().open(container_format::object_name(container)).failed_with(ENOENT))
      TRY(objects_->mark_sent(container));
  }
  return {};
}

Result<UploadLag> StagedBackend::upload_lag(const State& state, const Unsealed& unsealed) const {
  const CommitNumber sent = sent_commit_;
  UploadLag lag{unsealed.bytes, state.commit() - std::min(sent, state.commit()), unsealed.since};
  for (const DirectoryEntry& object : TRY(objects_->local().list(container_format::kFolder)))
    lag.bytes += object.size;
  TRY(state.scan(keys::kCommits, commit_key(sent + 1), [&](auto, auto value) -> Result<bool> {
    lag.since = TRY(decode<Commit>(value)).time;
    return false;
  }));
  return lag;
}

Status StagedBackend::verify_remote_timeline(const State& state) {
  return verify_runs(objects_->remote(), state, sent_commit_);
}

}  // namespace packfs

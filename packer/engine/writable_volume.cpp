#include "packer/engine/writable_volume.h"

#include "base/calendar.h"
#include "base/logging.h"
#include "packer/engine/deferred_feed.h"

namespace packfs {

WritableVolume::WritableVolume(StoreLock lock, Loaded loaded, Replayed replayed,
                               std::unique_ptr<Log> log, std::unique_ptr<Replication> replication,
                               const Clock& clock)
    : StoreLock(std::move(lock)),
      Volume(std::move(loaded), replayed, clock, TreeReader::Writer::kHere),
      lost_log_bytes_(replayed.extent.lost_bytes),
      replication_(std::move(replication)),
      writer_(
          live_, std::move(log), std::move(replayed.backlog), space_, Quota(settings_), clock,
          [this](const Change& change, uint64_t bytes) { return admission_.admit(change, bytes); }),
      parts_{*committed_, live_,   reader_,       writer_, settings_,
             space_,      health_, *replication_, clock},
      committer_(parts_, lost_log_bytes_ > 0 ? replayed.extent.end : 0),
      admission_(parts_, committer_),
      bulk_editor_(parts_, committer_),
      index_mender_(*committed_, committer_) {
  watch_health();
}

Result<std::unique_ptr<WritableVolume>> WritableVolume::open(
    std::unique_ptr<Backend> backend, StoreLock lock, std::unique_ptr<Replication> replication,
    const VolumeOptions& options) {
  // An index of this many records is rebuilt in about a second. A larger one waits for upkeep.
  constexpr uint64_t kQuickToIndex = 1'000'000;
  const StoreDirectory directory = backend->directory();
  Loaded loaded = TRY(Loaded::unlocked(std::move(backend), options));
  // This makes a killed writer's last commit durable, before the index or the log relies on it.
  TRY(loaded.objects->remove_unfinished(run_format::kFolder, any_upload));
  TRY(loaded.open_timeline());
  TRY(loaded.committed->open_index());
  const Head head = loaded.committed->state()->head();
  Replayed replayed = TRY(replay_log(directory, loaded.committed->state(), OpenMode::kUpdate,
                                     options.skip_log_damage, loaded.safeguards->key()));
  auto log = TRY(Log::resume(directory.disk(), directory.log_path(), replayed.log->owner(),
                             *replayed.log, head.log_position, replayed.extent));
  TRY(loaded.committed->find_leftovers());
  const uint64_t log_end = log->end();

  std::unique_ptr<WritableVolume> volume(new WritableVolume(std::move(lock), std::move(loaded),
                                                            std::move(replayed), std::move(log),
                                                            std::move(replication), options.clock));
  if (options.on_recovered) options.on_recovered(*volume, log_end);
  TRY(volume->space_.resize(volume->settings_.get(&Settings::block_bytes)));
  // None of these is needed to serve the tree, and a full disk may refuse them all.
  log_failure(volume->mend_small_files());
  if (volume->state()->timeline().records() < kQuickToIndex || volume->committed_->index_is_sound())
    log_failure(volume->tidy());
  log_failure(volume->committer_.reclaim_orphans());
  volume->replication_->start(*volume);
  return volume;
}

Result<std::unique_ptr<WritableVolume>> WritableVolume::open(const std::string& path,
                                                             const VolumeOptions& options) {
  const StoreDirectory directory(*options.disk, path);
  // A mistyped override must not leave a new store behind.
  TRY(with_overrides({}, options.overrides));
  if (options.create) TRY(directory.create_if_missing(options.clock(), options.new_key));
  // Before the lock, so that a wrong key changes nothing, and a question holds nobody up.
  Safeguards safeguards(directory, TRY(directory.read_settings()));
  TRY(safeguards.unlock(*options.keys, path));
  StoreLock lock = TRY(options.lock(directory));
  return open(std::make_unique<Backend>(directory), std::move(lock),
              std::make_unique<Replication>(), options);
}

void WritableVolume::watch_health() {
  const auto told = [](const std::string& lead, const std::optional<Error>& failure) {
    return failure ? lead + failure->message : "";
  };
  health_.watch([=, this] {
    return told("writes are refused until the log is sealed: ", writer_.failure());
  });
  health_.watch([=, this] { return told("uploading fails: ", replication_->failure()); });
  health_.watch(
      [this] { return committed_->index_is_sound() ? "" : "the index is waiting to be rebuilt"; });
  health_.watch([this] {
    const auto room = space_.available(0);
    return room && room->free_bytes < 2 * kMiB ? "the disk is full: new data is refused" : "";
  });
}

Status WritableVolume::configure(std::string_view name, std::string_view value) {
  TRY(settings_.change(directory(), name, value));
  safeguards_->set_parity(settings().parity());
  return space_.resize(settings_.get(&Settings::block_bytes));
}

Status WritableVolume::upgrade() {
  TRY(settings_.upgrade(directory()));
  safeguards_->set_parity(settings().parity());
  return {};
}

Status WritableVolume::mend_small_files() {
  TRY(safeguards_->tend_key_files());
  if (!TRY(settings_.mend(directory()))) return {};
  const std::string& name = StoreDirectory::kSettingsName;
  const std::string text =
      fmt::format("its spare replaced {} on {}", name, format_time(system_time()));
  log_warning(text + "; the disk may be failing");
  safeguards_->note_healed(name, text);
  return {};
}

Status WritableVolume::flush(const Progress& progress) {
  TRY(committer_.seal());
  return replication_->flush(progress);
}

Status WritableVolume::tidy(const Progress& progress) {
  Status mended = index_mender_.mend(progress);
  TRY(committer_.between_commits([](CommittedState&) { return Status(); }));
  health_.drop_lapsed_notes();
  return mended;
}

Status WritableVolume::close() {
  announce_closing();
  live_.references().release_all();
  log_failure(committer_.reclaim_orphans());
  TRY(committer_.seal());
  // Or each reader of the closed store would work it out anew.
  log_failure(complete_feed(*committed_, committer_, no_progress));
  TRY(replication_->flush(no_progress));
  // The upload has kept the containers that were retired meanwhile; this lets them go.
  log_failure(committer_.between_commits([](CommittedState&) { return Status(); }));
  log_failure(safeguards_->replace_healing());
  return replication_->release();
}

}  // namespace packfs

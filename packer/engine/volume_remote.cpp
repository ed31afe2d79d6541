// What a remote store adds to a volume, and following another writer.

#include <algorithm>

#include "packer/engine/volume.h"
#include "packer/replication/uploader.h"

namespace packfs {

struct Volume::Remote {
  std::stop_source stop;
  std::optional<RemoteStore> site;
  std::shared_ptr<RemoteObjects> objects;
  StagedStore* staged = nullptr;  // null for a reader that goes to the site alone
  WriterLease lease;              // as it was when opened
};

Status Volume::connect(const VolumeOptions& options) {
  remote_ = std::make_shared<Remote>();
  Remote& remote = *remote_;

  const RemoteStore& site =
      remote.site.emplace(url_, TRY(options.connector(url_, remote.stop.get_token())));
  // A reader does without its cache if it must.
  Status prepared = prepare_state_directory(directory_, url_);
  if (!options.read_only) {
    TRY(prepared);
    lock_ = TRY(directory_.lock(options.holder));
    remote.lease = TRY(acquire_lease(directory_, site,
                                     {options.create, options.take_over, options.holder, now()}));
  } else if (reads_site_) {
    if (prepared.failed_with(ENOTEMPTY)) return prepared;
    remote.lease.record = TRY(site.last_writer());
  } else {
    remote.lease = TRY(WriterLease::read(directory_)).value_or(WriterLease{});
  }
  return {};
}

Result<std::string> Volume::settings_text() const {
  return reads_site_ ? remote_->site->read_settings()
                     : directory_.disk().read_file(directory_.settings_path());
}

Result<SettingsFile> Volume::read_settings() const {
  if (!reads_site_) return directory_.read_settings();
  auto file = parse_settings_file(TRY(settings_text()));
  if (!file) return fail(file.error().code, "the settings of {}: {}", url_, file.error().message);
  return file;
}

void Volume::open_remote_store() {
  Remote& remote = *remote_;
  remote.objects =
      std::make_shared<RemoteObjects>(*remote.site, remote.lease.record, directory_.disk(),
                                      directory_.cache_path(), settings_.disk_cache_bytes);
  store_ = remote.objects;
  if (reads_site_) return;
  const auto staged =
      std::make_shared<StagedStore>(directory_.disk(), directory_.path(), remote.objects);
  remote.staged = staged.get();
  store_ = staged;
}

Status Volume::learn_what_was_sent() {
  if (!remote_ || reads_site_) return {};
  catalog_->skip_ids_below(remote_->lease.record.first_id);
  for (const Container& container :
       TRY(all_records<Container>(*catalog_->state(), keys::kContainers))) {
    if (remote_->staged->local()
            .open(container_format::object_name(container))
            .failed_with(ENOENT)) {
      TRY(remote_->staged->mark_sent(container));
    }
  }
  return {};
}

void Volume::start_uploading() {
  uploader_ = std::make_shared<Uploader>(
      Uploader::Parts{directory_, *remote_->site, *remote_->staged, *catalog_,
                      [this] { return configured_settings().grace_seconds; }, remote_->stop},
      remote_->lease);
}

Result<UploadLag> Volume::upload_lag() const {
  if (!remote_ || reads_site_) return UploadLag{};
  const State::Pointer state = catalog_->state();
  const CommitNumber sent =
      uploader_ != nullptr ? uploader_->sent_commit() : remote_->lease.sent_commit;
  const Unsealed pending = unsealed();
  UploadLag lag{pending.bytes, state->commit() - std::min(sent, state->commit()), pending.since};
  for (const DirectoryEntry& object :
       TRY(remote_->staged->local().list(container_format::kFolder))) {
    lag.bytes += object.size;
  }
  TRY(state->scan(keys::kCommits, commit_key(sent + 1), [&](auto, auto value) -> Result<bool> {
    lag.since = TRY(decode<Commit>(value)).time;
    return false;
  }));
  return lag;
}

Status Volume::with_what_is_pending(const Status& sent) const {
  const auto lag = upload_lag();
  if (sent || sent.failed_with(ECANCELED) || !lag) return sent;
  if (lag->bytes == 0 && lag->commits == 0)
    return fail(sent.error().code, "{}; no data is pending", sent.error().message);
  return fail(sent.error().code, "{}; {} commits ({}) are pending, safe in {} only",
              sent.error().message, lag->commits, format_size(lag->bytes), directory_.path());
}

Status Volume::flush(const std::function<Status()>& still_wanted) {
  TRY(seal());
  return uploader_ != nullptr ? with_what_is_pending(uploader_->flush(still_wanted)) : Status();
}

Status Volume::wait_for_uploads(const std::function<Status()>& still_wanted) {
  constexpr uint64_t kMostPendingBlocks = 4;
  if (uploader_ == nullptr) return {};
  if (TRY(upload_lag()).bytes <= unsealed().bytes + kMostPendingBlocks * settings().block_bytes)
    return {};
  return with_what_is_pending(uploader_->flush(still_wanted));
}

Status Volume::check_remote_timeline() {
  if (uploader_ == nullptr && !reads_site_) return {};
  TRY(flush());
  // The caller holds the maintenance turn, so none of these is merged and deleted meanwhile.
  const CommitNumber sent = reads_site_ ? UINT64_MAX : uploader_->sent_commit();
  const State::Pointer state = catalog_->state();
  for (const Run::Pointer& run : state->timeline().runs()) {
    if (run->range().last > sent) break;
    for (const std::string& name : run_format::object_names(run->range())) {
      TRY(run->verify_copy(*TRY(remote_->objects->open_uncached(name))));
    }
  }
  return {};
}

Result<std::vector<Ino>> Volume::follow(bool even_if_forked) {
  const std::lock_guard following(commit_mutex_);
  const State::Pointer old = catalog_->state();
  if (reads_site_) {
    WriterRecord& known = remote_->lease.record;
    const WriterRecord last = TRY(remote_->site->last_writer(known));
    if (last.site_id != known.site_id)
      return fail(EIO, "{} is another store now; mount it again", url_);
    if (last.epoch != known.epoch) followed_runs_.clear();
    remote_->objects->set_epoch(last.epoch);
    known = last;
  }
  std::vector<Ino> stale;
  const auto listed = TRY(Timeline::list(*store_));
  if (listed == followed_runs_ && !listed.empty()) return stale;
  const State::Pointer state = TRY(catalog_->read_newest());
  const auto same = TRY(find_record<Commit>(*state, commit_key(old->commit())));
  const bool forked =
      state->commit() < old->commit() || (same && same->hash != old->head().commit.hash);
  if (forked && !even_if_forked)
    return fail(EIO, "a take-over has undone commit {}; mount again", old->commit());

  Timeline::Runs recent = state->timeline().runs();
  std::erase_if(recent,
                [&](const Run::Pointer& run) { return run->range().last <= old->commit(); });
  // A checkpoint does not tell what was deleted.
  const bool all = forked || (!recent.empty() && recent.front()->range().is_checkpoint());
  for (const auto edits = merge_runs(recent, keys::kTree, keys::kTree);
       !all && TRY(edits->next());) {
    const keys::TreeKey key = keys::parse_tree(edits->key());
    if (key.part == keys::Part::kInode &&
        (edits->value().empty() || unstamp(edits->value()).born > old->commit())) {
      stale.push_back(key.ino);
    }
  }
  catalog_->move_to(*state);
  TRY(live_->rebase(catalog_->state()));
  followed_runs_ = listed;
  const std::lock_guard lock(mutex_);
  newest_.reset();
  return all ? live_->held() : stale;
}

}  // namespace packfs

// Opening a volume, and its settings.

#include "base/logging.h"
#include "packer/engine/volume.h"
#include "packer/objects/local_store.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/writer_lease.h"

namespace packfs {

Volume::Volume(const std::string& path, std::string url, bool reads_site,
               const VolumeOptions& options)
    : directory_(*options.disk, path),
      url_(std::move(url)),
      reads_site_(reads_site),
      clock_(options.clock),
      store_(std::make_unique<LocalStore>(*options.disk, path)),
      space_(directory_) {}

Result<std::unique_ptr<Volume>> Volume::open(const std::string& path,
                                             const VolumeOptions& options) {
  std::string url, directory = path;
  bool reads_site = false;
  if (is_url(path)) {
    url = path;
    directory = options.state_directory.empty() ? TRY(default_state_directory(url))
                                                : options.state_directory;
    reads_site = options.read_only;
  } else if (const auto lease = TRY(WriterLease::read(StoreDirectory(*options.disk, path)))) {
    url = lease->url;
    reads_site = options.read_only && !lease->held;
  }
  std::unique_ptr<Volume> volume(new Volume(directory, url, reads_site, options));
  const Status loaded = volume->load(options);
  if (loaded.failed_with(kDamaged)) {
    return fail(kDamaged, "{}; run 'packfs repair {}'", loaded.error().message, path);
  }
  TRY(loaded);
  return volume;
}

Status Volume::load(const VolumeOptions& options) {
  // A mistyped override must not leave a new store behind.
  for (const auto& [name, value] : options.overrides)
    TRY(TRY(find_setting(name))->set(settings_, value));
  if (url_.empty()) {
    if (options.create) TRY(directory_.create_if_missing(now()));
    TRY(directory_.read_settings());
    if (!options.read_only) lock_ = TRY(directory_.lock(options.holder));
  } else {
    TRY(connect(options));
  }
  const SettingsFile file = TRY(read_settings());
  settings_ = file.settings;
  for (const auto& [name, value] : options.overrides)
    TRY(TRY(find_setting(name))->set(settings_, value));
  if (remote_) open_remote_store();
  reader_ = std::make_unique<ContentReader>(*store_, settings_.cache_bytes / 2, true);
  // A reader of a remote store may have no directory at all.
  if (const Status sized = space_.resize(settings_.block_bytes); !reads_site_) TRY(sized);

  if (options.read_only) {
    // A writer may delete what we have listed and not opened yet. Then the timeline has moved on.
    while (true) {
      const auto before = TRY(Timeline::list(*store_));
      Status recovered = recover(file.store_id, options);
      if (recovered || TRY(Timeline::list(*store_)) == before) return recovered;
    }
  }
  // This makes a killed writer's last commit durable, before the index or the log relies on it.
  TRY(store_->remove_unfinished(run_format::kFolder));
  TRY(recover(file.store_id, options));
  TRY(catalog_->find_leftovers());
  // None of these is needed to serve the tree, and a full disk may refuse them all.
  log_failure(tidy());
  log_failure(reclaim_orphans(/*release_all=*/false));
  if (remote_) start_uploading();
  return {};
}

Status Volume::recover(uint64_t store_id, const VolumeOptions& options) {
  catalog_ = TRY(CommittedState::open(directory_, *store_, store_id, settings_.cache_bytes / 4));
  if (!options.read_only) TRY(catalog_->open_index());
  TRY(learn_what_was_sent());
  live_ = TRY(LiveTree::recover(directory_.disk(), directory_.log_path(), catalog_->state(),
                                {options.read_only, options.skip_log_damage,
                                 reads_site_ || (options.read_only && options.committed_only)}));
  if (live_->lost_bytes() > 0 && !options.read_only) damaged_log_end_ = live_->log()->end();
  return {};
}

Settings Volume::configured_settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

Settings Volume::settings() const {
  Settings settings = configured_settings();
  if (!reads_site_) settings.block_bytes = space_.container_bytes();
  return settings;
}

Status Volume::configure(std::string_view name, std::string_view value) {
  if (read_only()) return fail(EROFS, "{} is open read-only", directory_.path());
  const Setting& setting = *TRY(find_setting(name));
  const std::lock_guard committing(commit_mutex_);
  Settings changed = settings_;
  TRY(setting.set(changed, value));
  TRY(directory_.write_setting(name, setting.get(changed)));
  TRY(space_.resize(changed.block_bytes));
  const std::lock_guard lock(mutex_);
  settings_ = changed;
  return {};
}

}  // namespace packfs

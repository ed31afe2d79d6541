#include "packer/engine/volume.h"

namespace packfs {

Result<Volume::Loaded> Volume::Loaded::unlocked(std::unique_ptr<Backend> backend,
                                                const VolumeOptions& options) {
  Loaded loaded{TRY(GuardedStore::open(std::move(backend), options.overrides))};
  TRY(loaded.unlock(*options.keys));
  return loaded;
}

Status Volume::Loaded::open_timeline() {
  committed = TRY(CommittedState::open(backend->directory(), *objects, file.store_id,
                                       file.settings.cache_bytes / 4, safeguards->key()));
  return backend->attach(*committed);
}

Volume::Volume(Loaded loaded, const Replayed& replayed, Clock clock, TreeReader::Writer writer)
    : clock_(std::move(clock)),
      safeguards_(std::move(loaded.safeguards)),
      backend_(std::move(loaded.backend)),
      objects_(std::move(loaded.objects)),
      committed_(std::move(loaded.committed)),
      space_(backend_->directory()),
      settings_(loaded.file.settings, space_),
      live_(replayed),
      reader_(*committed_, live_, loaded.file.settings.cache_bytes / 2, writer),
      health_(*committed_, reader_) {}

Result<std::unique_ptr<Volume>> Volume::open(std::unique_ptr<Backend> backend,
                                             const VolumeOptions& options) {
  Loaded loaded = TRY(Loaded::unlocked(std::move(backend), options));
  const bool has_log = loaded.backend->has_log();
  const auto recover = [&]() -> Result<Replayed> {
    TRY(loaded.open_timeline());
    const State::Pointer state = loaded.committed->state();
    if (has_log) TRY(loaded.committed->leaf_reader().hold_objects(*state));
    if (!has_log || options.committed_only) return Replayed(state);
    return replay_log(loaded.backend->directory(), state, OpenMode::kRead, options.skip_log_damage,
                      loaded.safeguards->key());
  };
  const Replayed replayed = TRY(despite_merging(*loaded.objects, recover));
  std::unique_ptr<Volume> volume(
      new Volume(std::move(loaded), replayed, options.clock, TreeReader::Writer::kElsewhere));
  if (has_log) TRY(volume->space_.resize(volume->settings_.get(&Settings::block_bytes)));
  return volume;
}

}  // namespace packfs

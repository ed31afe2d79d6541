#include "packer/replication/open.h"

#include "packer/objects/remote/connect.h"
#include "packer/replication/replicator.h"

namespace packfs {
namespace {

struct Location {
  StoreDirectory directory;
  std::string url;                   // empty for a local store
  std::optional<WriterLease> lease;  // if the state directory was named
};

Result<Location> find_location(const std::string& name, const VolumeOptions& options,
                               const RemoteAccess& access) {
  if (is_url(name)) {
    return Location{
        {*options.disk, access.state_directory.empty() ? TRY(default_state_directory(name))
                                                       : access.state_directory},
        name};
  }
  const StoreDirectory directory(*options.disk, name);
  const auto lease = TRY(WriterLease::read(directory));
  return Location{directory, lease ? lease->url : "", lease};
}

Result<std::unique_ptr<Backend>> reader_backend(const std::string& name,
                                                const VolumeOptions& options,
                                                const RemoteAccess& access) {
  const auto [directory, url, lease] = TRY(find_location(name, options, access));
  if (url.empty()) return std::make_unique<Backend>(directory);
  const RemoteStore remote(url, TRY(access.connector(url, {})));
  if (lease && lease->held) return std::make_unique<StagedBackend>(directory, remote, *lease);
  // A reader does without its cache if it must.
  if (const Status prepared = prepare_state_directory(directory, url);
      prepared.failed_with(ENOTEMPTY))
    TRY(prepared);
  return std::make_unique<DirectBackend>(directory, remote, TRY(remote.last_writer()));
}

Result<std::unique_ptr<WritableVolume>> open_remote_writer(const Location& place,
                                                           const VolumeOptions& options,
                                                           const RemoteAccess& access) {
  TRY(with_overrides({}, options.overrides));
  const std::stop_source stop;
  const RemoteStore remote(place.url, TRY(access.connector(place.url, stop.get_token())));
  TRY(prepare_state_directory(place.directory, place.url));
  StoreLock lock = TRY(options.lock(place.directory));
  const WriterLease lease =
      TRY(acquire_lease(place.directory, remote,
                        {options.create, access.take_over, options.holder, options.clock(),
                         access.resumes, options.keys, options.new_key}));
  auto backend = std::make_unique<StagedBackend>(place.directory, remote, lease);
  auto replicator = std::make_unique<Replicator>(*backend, stop);
  return WritableVolume::open(std::move(backend), std::move(lock), std::move(replicator), options);
}

template <class T>
Result<T> advising_repair(const std::string& name, Result<T> opened) {
  if (!opened.failed_with(kDamaged)) return opened;
  return fail(kDamaged, "{}; run 'packfs repair {}'", opened.error().message, name);
}

}  // namespace

Result<std::unique_ptr<Volume>> open_reader(const std::string& name, const VolumeOptions& options,
                                            const RemoteAccess& access) {
  return advising_repair(name, Volume::open(TRY(reader_backend(name, options, access)), options));
}

Result<GuardedStore> open_without_key(const std::string& name, const VolumeOptions& options,
                                      const RemoteAccess& access) {
  return GuardedStore::open(TRY(reader_backend(name, options, access)), options.overrides);
}

Result<std::unique_ptr<WritableVolume>> open_writer(const std::string& name,
                                                    const VolumeOptions& options,
                                                    const RemoteAccess& access) {
  const Location place = TRY(find_location(name, options, access));
  return advising_repair(name, place.url.empty() ? WritableVolume::open(name, options)
                                                 : open_remote_writer(place, options, access));
}

}  // namespace packfs

#pragma once

// Opening a store wherever it is.

#include "packer/engine/writable_volume.h"
#include "packer/replication/remote_store.h"

namespace packfs {

// What matters only for a store at a URL.
struct RemoteAccess {
  std::string state_directory;  // empty for the default one
  bool take_over = false;
  Connector connector = connect_to_url;
  bool resumes = false;  // as in LeaseOptions
};

// `name` is a local store, a URL or a state directory. Damage that needs 'packfs repair' fails with
// kDamaged, and says so.
Result<std::unique_ptr<Volume>> open_reader(const std::string& name,
                                            const VolumeOptions& options = {},
                                            const RemoteAccess& access = {});
Result<std::unique_ptr<WritableVolume>> open_writer(const std::string& name,
                                                    const VolumeOptions& options,
                                                    const RemoteAccess& access = {});
// For work on the stored bytes alone, and for trying a key. It writes nothing.
Result<GuardedStore> open_without_key(const std::string& name, const VolumeOptions& options = {},
                                      const RemoteAccess& access = {});

}  // namespace packfs

#pragma once

#include "packer/engine/backend.h"
#include "packer/engine/live_settings.h"

namespace packfs {

// All of a store that can be had without its key: its settings, and its objects as they are stored.
struct GuardedStore {
  std::unique_ptr<Safeguards> safeguards;
  std::unique_ptr<Backend> backend;
  SettingsFile file;
  std::shared_ptr<ObjectStore> objects;  // for the engine, once it is unlocked

  static Result<GuardedStore> open(std::unique_ptr<Backend> backend,
                                   const Overrides& overrides = {});
  Status unlock(Keyring& keyring) const { return safeguards->unlock(keyring, backend->name()); }
};

}  // namespace packfs

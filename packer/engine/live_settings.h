#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "packer/engine/space_guard.h"

namespace packfs {

// Names and values of settings that hold for as long as a store is open.
using Overrides = std::vector<std::pair<std::string, std::string>>;

// Fails with EINVAL.
Result<Settings> with_overrides(Settings settings, const Overrides& overrides);

// The settings of an open store. Thread-safe.
class LiveSettings {
 public:
  LiveSettings(Settings settings, const SpaceGuard& space)
      : space_(space), settings_(std::move(settings)) {}

  // With the overrides.
  Settings configured() const;
  // As in effect: the same, with a block size that fits the disk.
  Settings current() const;
  // One of them, without a copy of the rest.
  uint64_t get(uint64_t Settings::*field) const;

  // Stores a setting and puts it into effect. The caller holds the store's lock.
  Status change(const StoreDirectory& directory, std::string_view name, std::string_view value);
  // Likewise for the newest format. That one line of the file is all that an upgrade changes.
  Status upgrade(const StoreDirectory& directory);
  // As StoreDirectory::mend_settings, while nothing else changes the file.
  Result<bool> mend(const StoreDirectory& directory);

 private:
  const SpaceGuard& space_;
  mutable std::mutex mutex_;
  Settings settings_;
};

}  // namespace packfs

#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

struct ExpiryRule {
  enum class By : uint8_t { kArrival, kMtime, kPartition };

  std::string path;  // a directory, which itself stays
  uint64_t older_than_seconds = 0;
  By by = By::kArrival;

  PACKFS_FIELDS(path, older_than_seconds, by)
};

using TellExpired = std::function<Status(const std::string& path, const Inode& inode)>;

// Deletes what is too old below the rule's path, and directories that are then empty and as old.
// A file that changes meanwhile stays. What it deletes goes to history like any deleted file.
Status expire(WritableVolume& volume, const ExpiryRule& rule, const Progress& progress,
              const TellExpired& tell);
// Tells what that would delete from the last commit.
Status preview_expiry(Volume& volume, const ExpiryRule& rule, const Progress& progress,
                      const TellExpired& tell);

// Standing rules are kept in the store, one for a path, and run while it is mounted.
Status set_standing_rule(WritableVolume& volume, const ExpiryRule& rule);
Status cancel_standing_rule(WritableVolume& volume, const std::string& path);
Result<std::vector<ExpiryRule>> standing_rules(const Table& state);

}  // namespace packfs

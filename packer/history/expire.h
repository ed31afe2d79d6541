#pragma once

#include "packer/engine/progress.h"

namespace packfs {

struct ExpiryRule {
  enum class By : uint8_t { kArrival, kMtime, kPartition };

  std::string path;  // a directory, which itself stays
  uint64_t older_than_seconds = 0;
  By by = By::kArrival;

  PACKFS_FIELDS(path, older_than_seconds, by)
};

// Deletes what is too old below the rule's path, and directories that are then empty and as old.
// A file that changes meanwhile stays. What it deletes goes to history like any deleted file.
Status expire(Volume& volume, const ExpiryRule& rule, bool dry_run, const Progress& progress,
              const std::function<Status(const std::string& path, const Inode& inode)>& tell);

// Standing rules are kept in the store, one for a path, and run while it is mounted.
Status set_standing_rule(Volume& volume, const ExpiryRule& rule);
Status cancel_standing_rule(Volume& volume, const std::string& path);
Result<std::vector<ExpiryRule>> standing_rules(const Table& state);

}  // namespace packfs

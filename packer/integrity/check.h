#pragma once

#include "packer/upkeep/repacker.h"

namespace packfs {

struct CheckReport {
  uint64_t files = 0;
  uint64_t bytes = 0;  // of file data read
  std::vector<Damage> damage;
  std::set<ContainerId> damaged_containers;  // and leaf objects
  bool timeline_damaged = false;
  std::map<std::string, std::string> healed;  // what parity has mended, as sentences by object
};

// Verifies the timeline, the index against it, the leaves, the tree's structure and that every
// container is there; with `data`, every stored byte too. A writer seals first, which checks the
// log. Damage is reported and noted, not failed with, and the notes about what proves sound are
// withdrawn. A bad index is marked for rebuilding. What parity mends is no damage, and a writer
// replaces it; with `data`, it verifies and completes the parity too.
Result<CheckReport> check(Volume& volume, bool data, const Progress& progress);

}  // namespace packfs

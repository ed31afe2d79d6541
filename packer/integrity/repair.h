#pragma once

// Repair destroys nothing: what it replaces goes to the store's salvage folder.

#include "packer/integrity/check.h"
#include "packer/integrity/donor.h"

namespace packfs {

struct RepairReport {
  std::vector<std::string> actions;
  std::vector<Damage> losses;  // what could not be saved, or not for certain
};

// Opens a store, whatever that takes: it mends the timeline from the index or a copy, passes over
// damage in the log, or with none of those builds a tree from the containers.
Result<std::unique_ptr<WritableVolume>> open_repairing(const std::string& path,
                                                       VolumeOptions options,
                                                       const Progress& progress,
                                                       RepairReport& report,
                                                       const Donor& donor = {});

// Checks every byte, mends the timeline and the index from each other, rebuilds damaged leaves,
// takes what the donor has, and moves what can be read out of damaged containers. Files that stay
// unreadable are reported and left in the tree.
Status repair(WritableVolume& volume, const Progress& progress, RepairReport& report,
              const Donor& donor = {});

}  // namespace packfs

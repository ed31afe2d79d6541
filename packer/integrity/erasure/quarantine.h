#pragma once

#include "packer/engine/volume.h"
#include "packer/integrity/erasure/erased_names.h"

namespace packfs {

struct SiftedQuarantine {
  std::vector<std::string> changed;  // the files, also in a dry run
  std::vector<std::string> doubts;   // sentences about those that it has left
};

// Goes through what lies in a store's directory and is no part of the store: all that repair has
// set aside, damaged segments of the log, and the list of an import's failures. A container keeps
// the members that can be read and are known to be of other files. Nothing else can be searched, so
// it is deleted.
Result<SiftedQuarantine> sift_quarantine(Volume& volume, SoughtPaths& sought, bool dry_run,
                                         const Progress& progress);

}  // namespace packfs

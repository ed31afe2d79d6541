#pragma once

#include "packer/engine/volume.h"
#include "packer/integrity/erasure/erased_names.h"

namespace packfs {

// Goes through what lies in a store's directory and is no part of the store: all that repair has
// set aside, damaged segments of the log, and the list of an import's failures. A container keeps
// the members that can be read and are known to be of other files. Nothing else can be searched, so
// it is deleted. Returns the files that it has changed, or with `dry_run` would.
Result<std::vector<std::string>> sift_quarantine(Volume& volume, SoughtPaths& sought, bool dry_run,
                                                 const Progress& progress);

}  // namespace packfs

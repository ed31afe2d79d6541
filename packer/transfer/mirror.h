#pragma once

#include "packer/transfer/import.h"
#include "packer/transfer/surplus.h"

namespace packfs {

// As import_tree, and deletes what the source lacks (see Surplus). It does all of that in one
// commit at the end, so an interruption or a failure of the whole source changes nothing.
Status mirror_tree(WritableVolume& volume, Source& source, ImportOptions options,
                   const MirrorOptions& mirror, const Progress& progress, const Complaint& complain,
                   ImportReport& report);

}  // namespace packfs

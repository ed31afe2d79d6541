#pragma once

#include "packer/history/path_filter.h"
#include "packer/transfer/import.h"

namespace packfs {

struct MirrorOptions {
  PathFilter filter;  // the source's; what that leaves out is not deleted
  bool allows_empty = false;
};

// As import_tree, and deletes what the source lacks (see Surplus). It does all of that in one
// commit at the end, so an interruption or a failure of the whole source changes nothing.
Status mirror_tree(WritableVolume& volume, Source& source, ImportOptions options,
                   const MirrorOptions& mirror, const Progress& progress, const Complaint& complain,
                   ImportReport& report);

}  // namespace packfs

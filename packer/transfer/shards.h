#pragma once

#include "packer/transfer/export.h"

namespace packfs {

// Writes a folder of numbered tars for WebDataset. A sample is the regular files of one directory
// whose names agree up to the first dot. Its files follow each other in one shard, and are left out
// together if one is damaged. Only a shard of a single sample is ever larger than it should be.
Result<Exported> export_shards(const FixedTree& tree, const ExportOptions& options,
                               const Progress& progress, const LeftOut& left_out);

}  // namespace packfs

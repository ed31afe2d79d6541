#pragma once

#include "packer/transfer/copy.h"

namespace packfs {

// As copy_store, for an encrypted store and one who has no key. It mirrors the stored bytes, and
// only parity tells it of damage. It removes nothing, as it cannot tell what the source has dropped
// from what it has lost. The runs of the timeline arrive one by one, so an interruption among them
// may leave the copy at a commit whose containers it lacks, until the next run.
Result<CopyReport> copy_without_key(const std::string& source, const std::string& destination,
                                    bool verify, const VolumeOptions& options,
                                    const Progress& progress);

}  // namespace packfs

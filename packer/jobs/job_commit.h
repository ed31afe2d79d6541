#pragma once

#include "packer/jobs/job.h"
#include "packer/jobs/parcel.h"

namespace packfs {

// Ends a running job, and puts all that its receipts name into the tree with one commit, or fails
// and changes nothing. It reads no container, and holds one parcel at a time. Other writers wait
// meanwhile. The caller holds the maintenance lock, and sweeps afterwards.
Result<ImportReport> commit_job(WritableVolume& volume, JobId job,
                                std::span<const Receipt> receipts, const Progress& progress,
                                const Complaint& complain);

}  // namespace packfs

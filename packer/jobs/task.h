#pragma once

#include "packer/jobs/job.h"
#include "packer/jobs/parcel.h"

namespace packfs {

// One attempt at a task of a running job: packs what the store lacks of `source` into containers,
// leaves and parcels. `volume` is a reader of committed state that serves nothing else. Nothing
// shows in the store until the receipt is committed.
Result<Receipt> run_task(Volume& volume, JobId job, Source& source, Proof proof, unsigned threads,
                         const Progress& progress);

}  // namespace packfs

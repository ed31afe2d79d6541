#pragma once

// What every process of a mount does as it starts: a reader, a keeper and a worker.

#include "base/descriptor.h"
#include "tools/daemon/mount_options.h"

namespace packfs {

// Or a file of the store could become one of them, and get what is printed.
void fill_standard_descriptors();
// Returns what becomes readable on a signal to stop.
Descriptor prepare_process();
Status start_logging(const MountOptions& options);
// For one in the background, once nobody waits for what it says.
void leave_terminal();

Result<std::unique_ptr<Volume>> open_volume(const MountOptions& options);

}  // namespace packfs

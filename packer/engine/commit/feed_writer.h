#pragma once

#include "packer/engine/commit/commit_builder.h"

namespace packfs {

// Adds to a draft the events that lead from its base's tree to its own, and counts its files.
// Call it before packing, which changes extents without changing files.
Status record_feed(CommitBuilder& draft, const Settings& settings);

}  // namespace packfs

#pragma once

#include <set>

#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/commit/content_reader.h"

namespace packfs {

struct Sealed {
  std::vector<Pins::Pin> pins;  // hold them until the commit is published
  std::set<Ino> lost_in;        // files with bytes that could not be read, and are marked as lost
};

// Packs what the commit's tree has in the log, and makes the tree refer to the packed contents.
// A small file becomes one member again, if that copies little more than was written to it. Any
// other gains parts, as do all once `copy_budget_bytes` have been copied out of containers, which
// no writer was charged for.
Result<Sealed> pack_unsealed(CommittedState& committed, CommitBuilder& commit,
                             std::shared_ptr<const LogReader> log, const Settings& settings,
                             uint64_t copy_budget_bytes);

}  // namespace packfs

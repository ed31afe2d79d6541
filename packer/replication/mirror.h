#pragma once

// Bringing a second store up to a state of the first: containers, then the timeline, and only then
// deletions. Wherever it stops, the second is whole at some commit.

#include "index/tree/commit_records.h"
#include "packer/engine/storage/timeline.h"

namespace packfs {

// The last commit in a store; nothing if it has no timeline.
Result<std::optional<run_format::Identity>> last_commit_in(ObjectStore& store);

enum class Lineage : uint8_t {
  kAncestor,   // or the same
  kForgotten,  // older than the commits that `source` remembers
  kOther,
};
Result<Lineage> lineage_of(const run_format::Identity& commit, const Timeline& source);

// Writes the runs that `destination` lacks. It must have the containers of `source`, and end at an
// ancestor. With `in_use`, it moves to the last commit in one step. Returns the names of the runs
// that it no longer needs.
Result<std::vector<std::string>> mirror_timeline(const Timeline& source, ObjectStore& destination,
                                                 bool in_use);

}  // namespace packfs

#pragma once

#include "packer/engine/commit/state.h"

namespace packfs {

// The commit that a WHEN names: a commit number, a snapshot, "latest", or a time, which means the
// last commit by then. The prefixes "commit:", "snapshot:" and "time:" settle a WHEN that could be
// two of them. Text that is none or several fails with EINVAL, a commit that is not there with
// ERANGE. With `as_start`, for the start of a range, a time before the store was made gives commit
// 0.
Result<CommitNumber> resolve_when(const State& state, std::string_view when, Time now,
                                  bool as_start = false);

}  // namespace packfs

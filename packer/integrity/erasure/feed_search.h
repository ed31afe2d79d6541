#pragma once

#include <map>

#include "packer/engine/commit/state.h"
#include "packer/integrity/erasure/erased_names.h"
#include "packer/integrity/erasure/versions.h"

namespace packfs {

struct FeedFindings {
  std::map<std::string, std::string> blocks;  // by key, as they are without the erased files
  uint64_t events = 0;                        // that those lack
  PathSet renamed_away;       // what files that had one of the paths were called next
  std::vector<Stay> earlier;  // where the files were before they were renamed
};

// Follows erased files back through the feed, and adds to `sought` the earlier names that it
// learns. It passes over a commit whose events are not worked out yet.
Result<FeedFindings> search_feed(const State& state, std::vector<ErasedName> names,
                                 SoughtPaths& sought, const Progress& progress);

}  // namespace packfs

#pragma once

#include "packer/integrity/lost_leaves.h"
#include "packer/objects/object_store.h"

namespace packfs {

struct MatchedLeaf {
  // With what a tar header tells, and with their places. They have no numbers yet.
  LeafFiles files;
  uint64_t replaced = 0;  // members whose names belong to newer files
  bool guessed = false;   // whether any was packed under a path that is not known to be its own
};

struct Matches {
  std::vector<MatchedLeaf> leaves;          // one for each lost leaf, in their order
  std::map<ContainerId, uint64_t> weights;  // of the files found
};

// Finds the files of lost leaves among the members that no content claims. A member is such a file
// if its name has one of a leaf's fingerprints, and it was packed in that leaf's directory. The
// newest wins. Failing that, the directory in the container that has most of the missing names
// stands in, unless another has as many.
Result<Matches> match_members(const State::Pointer& state, ObjectStore& store,
                              const LostLeaves& lost, const Progress& progress);

}  // namespace packfs

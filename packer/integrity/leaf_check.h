#pragma once

#include <map>

#include "packer/upkeep/repacker.h"

namespace packfs {

// What is live and what only history needs, by container or leaf object.
using Weights = std::map<ContainerId, std::pair<uint64_t, uint64_t>>;

inline void add_weight(Weights& weights, const Content& content) {
  auto& [live, history] = weights[content.container];
  (content.references > 0 ? live : history) += content.weight();
}

struct LeafFindings {
  Weights weights;                 // of the leaves, and of the files in those that can be read
  std::vector<Damage> unreadable;  // one for each directory that has leaves which cannot be read
  uint64_t live_files = 0;         // in those leaves
  Status
      agreement;  // of the leaves with their records, the tables of names and the maps of numbers
};

// Reads every leaf.
Result<LeafFindings> check_leaves(const State& state, const Progress& progress);

// Reads every byte of each copy of a leaf object: a remote store's writer has one of its own.
// `wrap` may put something between the check and the object.
using Wrap = std::function<std::shared_ptr<const Readable>(std::shared_ptr<const Readable>)>;
Status check_leaf_object(Volume& volume, const Container& object,
                         const Wrap& wrap = std::identity());

}  // namespace packfs

#pragma once

#include <map>

#include "base/progress.h"
#include "packer/engine/commit/state.h"

// What the rows still say about leaves that cannot be read.
namespace packfs {

struct LostLeaf {
  LeafRecord record;
  std::vector<uint32_t> fingerprints;    // of the names that it keeps
  ContentId first_content = UINT64_MAX;  // the ids of its contents lie in this range
  ContentId last_content = 0;

  bool may_have_files_in(const Container& container) const {
    return first_content <= container.last_content && container.first_content <= last_content;
  }
};

// A container that is recorded to hold more than the readable contents account for.
struct Unaccounted {
  Container container;
  uint64_t live_weight = 0;
  uint64_t history_weight = 0;

  uint64_t weight() const { return live_weight + history_weight; }
};

// Later commits leave all of this true, unless they repack or clean.
struct LostLeaves {
  std::vector<LostLeaf> leaves;
  std::vector<Unaccounted> containers;  // where their files are, the newest first
};

// Reads every leaf.
Result<LostLeaves> find_lost_leaves(const State& state, const Progress& progress);

// A directory's path for a report, where an empty one would mean none. Of a directory that is gone
// or too deep, its number.
std::string directory_in_report(const State& state, Ino directory);

}  // namespace packfs

#pragma once

#include <map>

#include "index/tree/commit_records.h"
#include "packer/integrity/erasure/erased_names.h"
#include "packer/integrity/erasure/versions.h"

namespace packfs {

// What some paths stand for, in the tree and in all of its history.
struct Trace {
  std::set<Ino> inodes;  // each that was ever at one of the paths, or in one of those directories
  PathSet found;         // the paths that have any
  PathSet other_names;   // that those have now, outside the paths
  std::vector<ErasedName> earlier_names;
  std::set<ContainerId> containers;  // that hold their bytes
  std::set<ContentId> shared;        // contents of theirs that other files have too

  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;  // of all versions
};

Result<Trace> trace_paths(const Table& table, const PathSet& paths, const Progress& progress);

// The files that keep bytes of the traced ones, as a restored copy does. A sentence stands for
// those that only history has.
Result<std::vector<std::string>> holders_of_shared(const Table& table, const Table& rows,
                                                   const Trace& trace);

}  // namespace packfs

#pragma once

#include <map>
#include <span>

#include "index/tree/commit_records.h"
#include "packer/engine/commit/state.h"
#include "packer/integrity/erasure/erased_names.h"
#include "packer/integrity/erasure/versions.h"

namespace packfs {

// What some paths stand for, in the tree and in all of its history.
struct Trace {
  std::set<Ino> inodes;  // each that was ever at one of the paths, or in one of those directories
  PathSet found;         // the paths that have any
  PathSet other_names;  // outside the paths: those that they have now, and a directory's later ones
  std::vector<ErasedName> earlier_names;
  std::set<std::string> snapshots;   // that have any
  std::set<ContainerId> containers;  // that hold their bytes
  std::set<ContentId> shared;        // contents of theirs that other files have too

  std::set<std::pair<uint64_t, uint64_t>> sizes_and_hashes;   // of all their contents
  std::map<std::pair<ContainerId, uint64_t>, uint64_t> ends;  // of those, by where they start
  uint64_t files = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;  // of all versions
};

// It takes in the files of `earlier` too.
Result<Trace> trace_paths(const Table& table, const PathSet& paths, std::span<const Stay> earlier,
                          const Progress& progress);

// The files that keep bytes of the traced ones, as a restored copy does. A sentence stands for
// those that only history has.
Result<std::vector<std::string>> holders_of_shared(const Table& table, const Table& rows,
                                                   const Trace& trace);
// The same for files with equal bytes in contents of their own, as deduplication makes them. It
// reads all leaves.
Result<std::vector<std::string>> holders_of_equal(const State& state, const Trace& trace);

}  // namespace packfs

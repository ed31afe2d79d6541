#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

struct Retention {
  uint64_t seconds = 0;
  uint64_t commits = 0;  // sealing ones
};

// The oldest commit whose state is still wanted, snapshots aside.
Result<CommitNumber> oldest_wanted(const State& state, Retention retention, Time now);

struct CleanReport {
  uint64_t records = 0;  // old versions dropped
  uint64_t bytes = 0;    // of file data that only they held, before compression
};

// Drops the history that neither `retention` nor a snapshot wants, and the feed that is older than
// its setting, and deletes the containers that
// this empties. Commits nothing if there is nothing to drop. The caller holds the maintenance lock.
Result<CleanReport> drop_history(WritableVolume& volume, Retention retention,
                                 const Progress& progress);

// Counts what that would drop.
Result<CleanReport> preview_cleaning(Volume& volume, Retention retention, const Progress& progress);

// What 'packfs clean' does: seals, drops history and shrinks the timeline and the index.
Result<CleanReport> clean(WritableVolume& volume, Retention retention, const Progress& progress);

}  // namespace packfs

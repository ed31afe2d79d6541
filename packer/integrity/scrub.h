#pragma once

// Reading every stored byte now and then, to find rot before a reader does. It makes no commit and
// pins no container: all that it knows is in one small file beside the log.

#include "packer/engine/writable_volume.h"

namespace packfs {

struct ScrubRecord {
  struct Finding {
    std::string object;
    std::string cause;
    PACKFS_FIELDS(object, cause)
  };

  int64_t started_seconds = 0;   // of the last pass; before any, of the first mount
  int64_t finished_seconds = 0;  // 0 until a pass has ended
  // The pass under way has the containers and leaf objects with these numbers left: [next, until).
  ContainerId next = 0;
  ContainerId until = 0;
  bool under_way = false;
  std::vector<Finding> findings;  // only from versions that had no notes of damage
  PACKFS_FIELDS(started_seconds, finished_seconds, next, until, under_way, findings)
};

// Begins a pass if one is due, and goes on with it to its end. `progress` is told the size of each
// read. Damage is healed, or else logged and noted, and not failed with. One call at a time.
Status scrub_if_due(WritableVolume& volume, const Progress& progress);

// These two are thread-safe.
Result<ScrubRecord> read_scrub_record(const Volume& volume);
// Turns a record's findings into notes of damage. Call it before looking at those.
void adopt_scrub_findings(Volume& volume);

}  // namespace packfs

#pragma once

// Reading every stored byte now and then, to find rot before a reader does. It makes no commit and
// pins no container: all that it knows is in one small file beside the log.

#include "packer/engine/progress.h"

namespace packfs {

struct ScrubRecord {
  struct Finding {
    std::string object;
    std::string cause;
    PACKFS_FIELDS(object, cause)
  };

  int64_t started_seconds = 0;   // of the last pass; before any, of the first mount
  int64_t finished_seconds = 0;  // 0 until a pass has ended
  // The pass under way has these containers left: [next, until).
  ContainerId next = 0;
  ContainerId until = 0;
  bool under_way = false;
  std::vector<Finding> findings;
  PACKFS_FIELDS(started_seconds, finished_seconds, next, until, under_way, findings)

  // The findings, as sentences.
  std::vector<std::string> problems() const;
};

// Begins a pass if one is due, and goes on with it to its end. `progress` is told the size of each
// read. Damage is logged and recorded, not failed with. One call at a time.
Status scrub_if_due(Volume& volume, const Progress& progress);

// Without findings in objects that the store no longer uses. Thread-safe, as is the next.
Result<ScrubRecord> read_scrub_record(Volume& volume);
// For when every byte has been found sound.
Status forget_scrub_findings(Volume& volume);

}  // namespace packfs

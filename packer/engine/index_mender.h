#pragma once

#include <mutex>

#include "packer/engine/committer.h"

namespace packfs {

// Brings back an index that has failed or is missing. Commits go on while it does, and reads go to
// the timeline. Thread-safe.
class IndexMender {
 public:
  IndexMender(CommittedState& committed, Committer& committer)
      : committed_(committed), committer_(committer) {}

  // Quick if the index is sound. Leaves it to another thread that is at it already.
  Status mend(const Progress& progress);

 private:
  CommittedState& committed_;
  Committer& committer_;
  std::mutex mutex_;
};

}  // namespace packfs

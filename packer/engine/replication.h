#pragma once

#include <optional>

#include "base/progress.h"

namespace packfs {

class WritableVolume;

// Sends a writer's commits on to a store at a URL: see packer/replication/replicator.h. This one is
// for a local store, which has each commit once it is published. Thread-safe once started.
class Replication {
 public:
  virtual ~Replication() = default;

  virtual void start(WritableVolume& /*volume*/) {}
  // There may be something to send.
  virtual void wake() {}
  // Of the last try.
  virtual std::optional<Error> failure() const { return {}; }
  // Fails once another writer has taken over.
  virtual Status check_still_writer() const { return {}; }

  // Waits until the store has every commit so far; else says what is pending.
  virtual Status flush(const Progress& /*progress*/) { return {}; }
  // The same, and until it has deleted all that is needless, with no grace for other readers.
  virtual Status purge(const Progress& /*progress*/) { return {}; }
  // The same wait, for work that writes containers, but only if many are pending.
  virtual Status wait_if_far_behind(const Progress& /*progress*/) { return {}; }
  // Flushes, and frees the store for other machines. No commit may follow.
  virtual Status release() { return {}; }
};

}  // namespace packfs

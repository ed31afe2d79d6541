#pragma once

#include <mutex>
#include <vector>

#include "packer/engine/volume.h"

namespace packfs {

// Moves a volume that shows committed state only on to the commits of a writer elsewhere.
// Thread-safe.
class Follower {
 public:
  explicit Follower(Volume& volume) : volume_(volume) {}

  // Moves to the writer's last commit, and returns the inodes that may have changed. Unless
  // `even_if_forked`, it fails where a take-over has undone the commit that was shown.
  Result<std::vector<Ino>> follow(bool even_if_forked);

 private:
  Volume& volume_;
  std::mutex mutex_;
  std::vector<run_format::Range> followed_runs_;
};

}  // namespace packfs

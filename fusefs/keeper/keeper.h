#pragma once

// The process that holds a writable mount, so that it outlives the worker which serves it. The
// first worker opens the store and mounts, and leaves with the keeper all that the next one needs.

#include <functional>
#include <string>
#include <vector>

#include "base/result.h"

namespace packfs {

struct KeeperPlan {
  std::string installed_program;     // its absolute path, where an upgrade puts a new one
  std::vector<std::string> words;    // a worker's command line
  std::string orders;                // passed to each worker
  int stop_fd = -1;                  // a signalfd, for the signals that end the mount
  std::function<void()> on_serving;  // called once
};

// Returns when the last worker has ended, with its outcome. The process must have blocked the
// signals of `stop_fd`, and must exit afterwards.
Status keep_mount(const KeeperPlan& plan);

}  // namespace packfs

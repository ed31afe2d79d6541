#pragma once

#include <memory>

#include "base/descriptor.h"

namespace packfs {

// The keeper's threads that pass a worker's notifications to the kernel. A notification may wait
// for a request, and no signal ends that wait. So a worker that was killed in one of its own could
// never exit, and never be replaced.
class Notifier {
 public:
  // Serves a channel on a thread of its own, until its other end is closed.
  void serve(Descriptor channel, int device);
  // For when no worker will come again: fails the requests that were taken, and then all new ones
  // until no notification waits any more.
  void drain(int device, int request_memory) const;

 private:
  // Each thread holds a copy.
  const std::shared_ptr<char> threads_ = std::make_shared<char>();
};

}  // namespace packfs

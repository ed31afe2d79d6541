#pragma once

#include <sys/types.h>

#include <chrono>

#include "fusefs/keeper/channel.h"

namespace packfs {

// A keeper's child, which dies with the thread that has started it.
struct WorkerProcess {
  Descriptor program;
  pid_t pid = 0;
  Descriptor channel;
  std::chrono::steady_clock::time_point started;

  // Runs the open `program`, gives it its orders, and returns once it stands by.
  static Result<WorkerProcess> start(Descriptor program, std::vector<std::string> words,
                                     const std::string& orders);
  // Kills it, unless it has ended, and returns its wait status.
  int end() const;
};

// Opens a program to replace `running`, unless a stranger may have put it there.
Result<Descriptor> open_trusted_program(const std::string& path, const Descriptor& running);

// Such as "was killed by signal 9".
std::string describe_end(int wait_status);

}  // namespace packfs

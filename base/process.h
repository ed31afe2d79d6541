#pragma once

#include <unistd.h>

namespace packfs {

// A mount's worker sets this before it starts any thread.
inline pid_t keeper_pid = 0;

// The process that people are told of, and may signal.
inline pid_t public_pid() { return keeper_pid != 0 ? keeper_pid : getpid(); }

}  // namespace packfs

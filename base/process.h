#pragma once

#include <sys/prctl.h>
#include <unistd.h>

namespace packfs {

// A mount's worker sets this before it starts any thread.
inline pid_t keeper_pid = 0;

// The process that people are told of, and may signal.
inline pid_t public_pid() { return keeper_pid != 0 ? keeper_pid : getpid(); }

// For a process that holds a secret. It lasts until the next exec.
inline void forbid_core_dumps() { prctl(PR_SET_DUMPABLE, 0); }

}  // namespace packfs

#pragma once

#include "tools/daemon/control.h"
#include "tools/daemon/mount_options.h"

namespace packfs {

// What a command that runs in the daemon can reach.
struct Daemon {
  WritableVolume& volume;
  const std::string& mountpoint;
};

using CommandRunner = std::function<int(Daemon&, const std::string& request, Caller, Console&)>;

// Mounts, and serves until the filesystem is unmounted or the process gets SIGTERM, SIGINT or
// SIGHUP; then commits. In the background a child does that, and the call returns once the mount is
// usable. The process must have no other thread yet.
Status run_daemon(const MountOptions& options, const CommandRunner& run_command);

}  // namespace packfs

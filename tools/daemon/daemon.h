#pragma once

#include "fusefs/keeper/keeper_link.h"
#include "tools/daemon/control.h"
#include "tools/daemon/mount_options.h"

namespace packfs {

// What a command that runs in the daemon can reach.
struct Daemon {
  WritableVolume& volume;
  const std::string& mountpoint;
  KeeperLink& keeper;
  std::shared_ptr<void> running;  // held by the service, and by each command that runs
};

using CommandRunner = std::function<int(Daemon&, const std::string& request, Caller, Console&)>;

// Mounts, and serves until the filesystem is unmounted or the process gets SIGTERM, SIGINT or
// SIGHUP; then commits. In the background a child does that, and the call returns once the mount is
// usable. The process must have no other thread yet. For a writable mount, that process is the
// keeper.
Status run_daemon(const MountOptions& options);

// Serves a writable mount for the keeper that has started this process. Returns the exit status.
Result<int> run_worker(const CommandRunner& run_command);

}  // namespace packfs

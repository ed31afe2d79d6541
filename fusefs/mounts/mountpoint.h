#pragma once

// What the system has mounted, and where packfs may mount.

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace packfs {

struct Mounted {
  std::string mountpoint;
  // Any user can make a mount that names any store. So this is empty unless the mount was made by
  // us, by root, or by the owner of the store's directory.
  std::string store;
  uid_t user = 0;  // who made it
  bool read_only = false;
  size_t layers = 1;  // packfs mounts at this path: itself, and those beneath

  // Whether we or root made it.
  bool is_trusted() const;
};

// Absolute and free of symbolic links as far as it exists. Works on a dead mount.
Result<std::string> canonical_path(const std::string& path);

// Alive or dead, and only those that no other mount covers.
std::vector<Mounted> all_mounts();
// The packfs mount on top at a canonical path, alive or dead.
std::optional<Mounted> find_mount(const std::string& mountpoint);
// Its store, or why that is not believed.
Result<std::string> store_behind(const Mounted& mount);
// Whether its daemon is gone.
bool is_dead(const Mounted& mount);

// Changes nothing. Accepts a missing or empty directory, or a dead mount of the same store.
Status check_mountpoint(const std::string& mountpoint, const std::string& store);
// Whether a bare directory is closed to all, as the option guard leaves it.
bool is_guarded(const std::string& mountpoint);

// With `detach` it succeeds even while files are open.
Status unmount(const std::string& mountpoint, bool detach);

}  // namespace packfs

#include "tools/client/target.h"

#include "fusefs/mounts/mountpoint.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/writer_lease.h"
#include "tools/cli/arguments.h"

namespace packfs {

Result<std::string> store_of(const std::string& target) {
  if (is_url(target)) {
    const std::string url = TRY(as_usage(canonical_url(target)));
    const std::string place = TRY(place_of(url));
    for (const Mounted& mount : all_mounts()) {
      // Another user can write any URL into a state directory of their own.
      if (mount.read_only || !mount.is_trusted()) continue;
      const auto lease = WriterLease::read(StoreDirectory(system_disk(), mount.store));
      if (lease && *lease && (*lease)->place == place) return mount.store;
    }
    return url;
  }
  const std::string path = TRY(canonical_path(target));
  const auto mount = find_mount(path);
  return mount ? store_behind(*mount) : path;
}

Result<std::string> path_in_tree(std::string_view typed) {
  std::string path;
  for (const std::string_view name : split(typed, '/')) {
    if (name == "..") return fail(kWrongUsage, "PATH is a path within the store, without '..'");
    if (name != ".") path.append(path.empty() ? "" : "/").append(name);
  }
  return path;
}

}  // namespace packfs

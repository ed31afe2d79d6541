#include "tools/commands/support/command.h"

#include "fusefs/mountpoint.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/writer_lease.h"

namespace packfs {

Result<WritableVolume*> Session::writable() const {
  if (WritableVolume* found = as_writable(volume)) return found;
  return fail(EROFS, "{} is open read-only", volume.directory().path());
}

Result<std::string> Session::in_tree(std::string_view typed) const {
  if (daemon != nullptr && is_within(typed, daemon->mountpoint))
    typed.remove_prefix(daemon->mountpoint.size());
  return path_in_tree(typed);
}

Result<std::string> path_in_tree(std::string_view typed) {
  std::string path;
  for (const std::string_view name : split(typed, '/')) {
    if (name == "..") return fail(kWrongUsage, "PATH is a path within the store, without '..'");
    if (name != ".") path = join_path(path, name);
  }
  return path;
}

Result<int> close_after(WritableVolume& volume, const Result<int>& outcome, Console& console) {
  const Status closed = volume.close();
  if (closed) return outcome;
  if (!outcome) console.complain(outcome.error().message);
  return fail(closed.error());
}

Result<std::unique_ptr<Volume>> open_as_others_see_it(const std::string& store,
                                                      const Overrides& overrides) {
  const VolumeOptions options{.overrides = overrides, .committed_only = true};
  auto volume = TRY(open_reader(store, options));
  if (volume->url().empty() || volume->url() == store) return volume;
  return open_reader(volume->url(), options);
}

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

}  // namespace packfs

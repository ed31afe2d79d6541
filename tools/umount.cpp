#include "fusefs/attachment.h"
#include "fusefs/mountpoint.h"
#include "packer/volume/tenure.h"
#include "tools/commands.h"

namespace packfs {
namespace {

Result<int> run_umount(const Arguments& arguments, Console& /*console*/) {
  const std::string mountpoint = TRY(canonical_path(arguments.get("DIR")));
  const auto mount = find_mount(mountpoint);
  if (!mount) return fail(EINVAL, "{} is not a packfs mount", mountpoint);
  if (is_dead(*mount)) {
    TRY(clear_dead_mounts(mountpoint, mount->store, /*keep=*/0));
  } else if (const Status done = unmount(mountpoint, /*detach=*/false); !done) {
    return fail(EBUSY, "{}; 'fuser -vm {}' shows who is using it", done.error().message,
                mountpoint);
  }
  if (mount->read_only) return 0;
  // This waits for the daemon, which frees a remote store only if that has everything.
  if (const StoreDirectory state(system_disk(), mount->store); TRY(Tenure::read(state))) {
    const StoreLock lock = TRY(state.lock("packfs umount"));
    if (TRY(Tenure::read(state)).value_or(Tenure{}).released) return 0;
  }
  // So does this. If it died or its last commit failed, we commit or learn why not.
  const auto volume = Volume::open(mount->store, {.holder = "packfs umount"});
  if (const Status closed = volume ? (*volume)->close() : fail(volume.error()); !closed) {
    return fail(EIO, "unmounted, but the store may lack the last changes, or still be claimed: {}",
                closed.error().message);
  }
  return 0;
}

}  // namespace

Command umount_command() {
  return {.name = "umount",
          .summary = "Unmount, and wait until all is committed and the store is free",
          .example = "packfs umount ./landing",
          .parameters = {{Parameter::Kind::kRequired, "DIR", "where the store is mounted"}},
          .alone = run_umount};
}

}  // namespace packfs

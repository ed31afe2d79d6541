#include "fusefs/attachment.h"
#include "fusefs/mountpoint.h"
#include "packer/replication/writer_lease.h"
#include "tools/commands/commands.h"

namespace packfs {
namespace {

// Waits for the daemon. If it died or its last commit failed, we commit or learn why not.
Status see_closed(const std::string& store) {
  const StoreDirectory directory(system_disk(), store);
  // On a busy machine it may take a while to hear of the unmount.
  TRY(directory.lock("packfs umount", std::chrono::seconds(30)));
  if (const auto lease = TRY(WriterLease::read(directory)); lease && lease->released) return {};
  return TRY(open_writer(store, {.holder = "packfs umount"}))->close();
}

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
  if (const Status closed = see_closed(mount->store); !closed) {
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

#include <unistd.h>

#include <algorithm>

#include "fusefs/attachment.h"
#include "fusefs/mounts/mountpoint.h"
#include "packer/replication/writer_lease.h"
#include "tools/commands/commands.h"

namespace packfs {
namespace {

// Waits for the daemon. If it died or its last commit failed, we commit or learn why not.
Status see_closed(const Mounted& mount) {
  const StoreDirectory directory(system_disk(), mount.store);
  // On a busy machine it may take a while to hear of the unmount.
  TRY(directory.lock("packfs umount", std::chrono::seconds(30)));
  const auto lease = TRY(WriterLease::read(directory));
  if (lease && lease->released) return {};
  if (mount.is_trusted())
    return TRY(open_writer(mount.store, {.holder = "packfs umount"}))->close();
  // Root would leave files there that the user cannot open, or send its credentials to their URL.
  if (!lease && TRY(open_reader(mount.store))->live().unsealed().bytes == 0) return {};
  return fail(EIO, "user {} must mount it again", mount.user);
}

// Seeing it closed takes the key, which only the daemon has, and only until then.
void borrow_key(const std::string& store) {
  const StoreDirectory directory(system_disk(), store);
  process_keyring().sources().given = age::Secrets();
  if (const auto file = directory.read_settings())
    std::ignore = Safeguards(directory, *file).unlock(process_keyring(), store);
}

// As through a bind mount.
bool is_still_served(const std::string& store) {
  return std::ranges::any_of(all_mounts(), [&](const Mounted& mount) {
    return mount.store == store && !mount.read_only && !is_dead(mount);
  });
}

Result<int> run_umount(const Arguments& arguments, Console& /*console*/) {
  const std::string mountpoint = TRY(canonical_path(arguments.get("DIR")));
  const auto mount = find_mount(mountpoint);
  if (!mount) return fail(EINVAL, "{} is not a packfs mount", mountpoint);
  if (geteuid() != 0 && geteuid() != mount->user) {
    return fail(EACCES, "permission denied: only the user who mounted {}, and root, may unmount it",
                mountpoint);
  }
  if (!mount->read_only && mount->is_trusted() && !is_dead(*mount)) borrow_key(mount->store);
  if (is_dead(*mount)) {
    TRY(clear_dead_mounts(mountpoint, mount->store, /*keep=*/0));
  } else if (const Status done = unmount(mountpoint, /*detach=*/false); !done) {
    return fail(EBUSY, "{}; 'fuser -vm {}' shows who is using it", done.error().message,
                mountpoint);
  }
  if (mount->read_only || mount->store.empty() || is_still_served(mount->store)) return 0;
  if (const Status closed = see_closed(*mount); !closed) {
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

// The process that serves a writable mount for its keeper.

#include <algorithm>

#include "base/process.h"
#include "tools/daemon/daemon.h"
#include "tools/daemon/mount_service.h"
#include "tools/daemon/process.h"

namespace packfs {
namespace {

// Has the store opened so that it goes on where the last worker was.
void take_over_from_last_worker(MountOptions& options, KeeperLink& keeper, RequestSlots& slots) {
  VolumeOptions& volume = options.volume;
  volume.holder = "mounted at " + options.mountpoint;
  volume.get_lock = [&](const StoreDirectory& directory) -> Result<StoreLock> {
    if (Descriptor held = keeper.inherit(kept::kLock))
      return StoreLock(system_file(std::move(held), directory.lock_path()));
    StoreLock lock = TRY(directory.lock(volume.holder));
    keeper.keep(kept::kLock, lock.descriptor());
    return lock;
  };
  volume.on_recovered = [&](Volume& opened, uint64_t log_end) {
    opened.live().references().keep_in(keeper.memory("references"));
    opened.health().keep_losses_in(keeper.memory("losses"));
    slots.recover(log_end);
  };
  // The memos name the settings that 'packfs config' has changed since.
  std::erase_if(volume.overrides, [&](const auto& each) {
    const auto setting = find_setting(each.first);
    return setting && std::ranges::count(keeper.memos(), (*setting)->name) > 0;
  });
  options.remote.resumes = keeper.earlier_workers() > 0;
  if (options.remote.resumes) options.remote.take_over = false;
}

[[noreturn]] void leave_mount_to_next_worker(const KeeperLink& keeper, const Error& error) {
  keeper.tell(KeeperMessage::Kind::kFailed, error.message, error.code);
  _exit(1);
}

Status work_for(KeeperLink& keeper, const std::string& orders, const CommandRunner& run_command) {
  const Descriptor signals = prepare_process();
  MountOptions options = TRY(MountOptions::from_orders(orders));
  if (options.key) {
    forbid_core_dumps();
    process_keyring().remember(options.key);
  }
  TRY(keeper.stand_by());
  const bool first = keeper.earlier_workers() == 0;
  if (const Status logging = start_logging(options); first) TRY(logging);
  RequestSlots slots(keeper.memory(kept::kRequests));
  take_over_from_last_worker(options, keeper, slots);
  const auto volume = TRY(open_volume(options));

  const MountService::Worker worker{keeper, run_command};
  MountService service(options, *volume, slots, &worker);
  if (Status started = service.start(); !started) {
    if (!first) leave_mount_to_next_worker(keeper, started.error());
    log_failure(service.stop());
    return started;
  }
  if (!options.foreground) leave_terminal();
  keeper.tell(KeeperMessage::Kind::kServing);
  service.wait(signals.get());
  return service.stop();
}

}  // namespace

Result<int> run_worker(const CommandRunner& run_command) {
  KeeperLink keeper;
  const auto orders = keeper.read_orders();
  if (orders.failed_with(EINVAL)) return fail(orders.error());
  const Status worked = orders ? work_for(keeper, *orders, run_command) : fail(orders.error());
  if (!worked)
    keeper.tell(KeeperMessage::Kind::kFailed, worked.error().message, worked.error().code);
  return worked ? 0 : 1;
}

}  // namespace packfs

#include "fusefs/mounts/mountpoint.h"
#include "packer/replication/writer_lease.h"
#include "tools/client/nesting.h"
#include "tools/commands/commands.h"
#include "tools/commands/support/keys.h"

namespace packfs {
namespace {

// The system's table names a remote writer's state directory, which depends on the environment of
// whoever mounted it. So mount(8) cannot tell that a line of fstab is mounted, and we must.
bool is_mounted(const MountOptions& options) {
  const auto mount = find_mount(options.mountpoint);
  if (!mount || !mount->is_trusted() || mount->read_only != options.read_only ||
      !options.as_of.empty() || is_dead(*mount)) {
    return false;
  }
  const auto lease = WriterLease::read(StoreDirectory(system_disk(), mount->store));
  return options.store_name() == (lease && *lease ? (*lease)->url : mount->store);
}

// While the user's terminal and files are still at hand. The daemon keeps the store's key alone.
Status unlock_for_daemon(MountOptions& options) {
  TRY(load_keys(options));
  Keyring& keyring = process_keyring();
  const bool given = keyring.was_given_any();
  if (given || isatty(STDERR_FILENO) != 0) {
    const auto store = open_without_key(options.store_name(), {}, options.remote);
    if (given && store.failed_with(ENOENT)) return no_store_to_unlock(options.store_name());
    if (given && !store) return fail(store.error());
    if (store) TRY(store->unlock(keyring));
    if (store) options.key = store->safeguards->key();
    if (!options.key && !options.read_only) TRY(check_no_key_is_meant(options.store_name()));
    if (given && !options.key)
      log_warning(options.store_name() + " is not encrypted, though a key was given");
  }
  keyring.sources() = {};
  return {};
}

Result<int> run_mount(const Arguments& arguments, Console& /*console*/) {
  if (arguments.has("--worker")) return run_worker(run_request);
  MountOptions options;
  options.mountpoint = TRY(canonical_path(arguments.get("DIR")));
  options.foreground = arguments.has("-f");
  for (const std::string& list : arguments.all("-o")) TRY(as_usage(options.add(list)));
  TRY(as_usage(options.set_store(arguments.get("STORE"))));
  if (arguments.has("--unless-mounted") && is_mounted(options)) return 0;
  TRY(check_not_nested(options.store));
  TRY(unlock_for_daemon(options));
  TRY(run_daemon(options));
  return 0;
}

}  // namespace

Command mount_command() {
  using enum Parameter::Kind;
  return {
      .name = "mount",
      .summary = "Mount a store, creating it if it is missing or empty",
      .example = "packfs mount ./store ./landing -o seal-age=10s",
      .parameters =
          {{kRequired, "STORE", "the directory, s3:// or webhdfs:// URL that holds the containers"},
           {kRequired, "DIR", "an empty directory, where the files will appear"},
           {kFlag, "-f", "stay in the foreground"},
           {kFlag, "--unless-mounted", "do nothing if STORE is mounted at DIR already"},
           {kFlag, "--worker", "serve for a keeper; only packfs itself gives this"},
           {kOption, "-o",
            "ro, follow, as-of=WHEN, state=DIR, take-over, allow_other, dirsync, guard, "
            "placeholder, identity=FILE, passphrase-file=FILE, log=FILE, log-level=LEVEL, "
            "metrics[=[ADDRESS:]PORT], or any SETTING=VALUE",
            "OPTIONS"}},
      .alone = run_mount};
}

}  // namespace packfs

#include "tools/daemon/diagnosis.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/descriptor.h"
#include "fusefs/attachment.h"
#include "fusefs/mounts/mountpoint.h"
#include "packer/integrity/scrub.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/writer_lease.h"

namespace packfs {
namespace {

using Outcome = Result<std::string>;

Outcome examine_device() {
  if (Descriptor(open("/dev/fuse", O_RDWR | O_CLOEXEC))) return "/dev/fuse opens";
  const int code = errno;
  return fail(code, "cannot open /dev/fuse: {}; {}", strerror(code),
              code == EACCES ? "its mode is usually 666"
                             : "run 'modprobe fuse', or give the container --device /dev/fuse");
}

bool may_mount_directly() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN)) != 0;
}

Outcome examine_privilege() {
  if (geteuid() == 0 && !may_mount_directly()) {
    return fail(EPERM, "root may not mount here; give the container --cap-add SYS_ADMIN");
  }
  const char* const folders = getenv("PATH");
  for (const std::string_view folder : split(folders != nullptr ? folders : "/usr/bin", ':')) {
    const std::string program = fmt::format("{}/fusermount3", folder);
    struct stat status {};
    if (stat(program.c_str(), &status) != 0) continue;
    if (geteuid() == 0) return "root may mount";
    if (status.st_uid == 0 && (status.st_mode & S_ISUID) != 0) return program + " mounts for users";
    return fail(EPERM, "{} is not setuid root; install the package fuse3 again", program);
  }
  return fail(ENOENT, "fusermount3 is not in PATH; install the package fuse3");
}

Outcome examine_sharing(const MountOptions& options) {
  if (geteuid() == 0) return "all users may enter, as far as permissions let them";
  if (options.placeholder) return fail(EPERM, "the mount option 'placeholder' is for root only");
  if (std::ranges::count(options.kernel_options, "allow_other") == 0) {
    return "only you may enter, without -o allow_other";
  }
  std::ifstream file("/etc/fuse.conf");
  for (std::string line; std::getline(file, line);) {
    if (trim(line) == "user_allow_other") return "/etc/fuse.conf lets you use allow_other";
  }
  return fail(EPERM, "allow_other needs the line user_allow_other in /etc/fuse.conf");
}

std::string nearest_existing(std::string path) {
  while (access(path.c_str(), F_OK) != 0 && path.size() > 1) path = parent_path(path);
  return path;
}

Status check_writable(const std::string& path) {
  const std::string existing = nearest_existing(path);
  if (access(existing.c_str(), W_OK | X_OK) != 0) return fail_errno("write to", existing);
  return {};
}

Outcome examine_mountpoint(const MountOptions& options) {
  const std::string& path = options.mountpoint;
  if (const auto mount = find_mount(path); mount && mount->store == options.store) {
    if (!is_dead(*mount)) return path + " is mounted, and answers";
    return fail(ENOTCONN, "{} is a dead mount; start its service, or run 'packfs mount {} {}'",
                path, options.store_name(), path);
  }
  TRY(check_mountpoint(path, options.store));
  if (is_guarded(path)) return path + " is guarded, and not mounted";
  if (access(path.c_str(), F_OK) != 0 || geteuid() != 0) TRY(check_writable(path));
  return path + " is free";
}

// A copy of the parent's mount, attached nowhere, shows the directory without what covers it.
Outcome examine_beneath(const std::string& mountpoint) {
  const std::filesystem::path path(mountpoint);
  const Descriptor parent(
      open_tree(AT_FDCWD, path.parent_path().c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  if (!parent) return "not checked: only root can look beneath a mount";
  const auto entries = TRY(system_disk().list(
      fmt::format("/proc/self/fd/{}/{}", parent.get(), path.filename().c_str())));
  if (entries.empty()) return "the mount hides nothing";
  return fail(ENOTEMPTY,
              "files are stranded beneath the mount, such as '{}'; unmount it, move them out, and "
              "mount with -o guard",
              printable(entries.front().name));
}

Outcome examine_new_store(const MountOptions& options) {
  const std::string& path = options.store;
  if (options.read_only || has_had_store(options.mountpoint)) {
    return fail(ENOENT, "there is no store at {}; is its disk mounted?", path);
  }
  const auto entries = system_disk().list(path);
  if (!entries.failed_with(ENOENT)) {
    for (const DirectoryEntry& entry : TRY(entries)) {
      if (entry.name == "lost+found") continue;
      return fail(ENOTEMPTY, "{} is neither a store nor empty: it holds '{}'", path,
                  printable(entry.name));
    }
  } else if (nearest_existing(path) != parent_path(path)) {
    return fail(ENOENT, "the directory {} is missing", parent_path(path));
  }
  TRY(check_writable(path));
  return path + " would be created";
}

// Opening it as a reader tries the settings, the timeline and the log.
Outcome examine_store(const MountOptions& options) {
  const StoreDirectory directory(system_disk(), options.store);
  if (directory.read_settings().failed_with(ENOENT)) return examine_new_store(options);
  const auto volume = TRY(open_reader(options.store, options.volume, options.remote));
  adopt_scrub_findings(*volume);
  if (const auto problems = volume->health().problems(); !problems.empty()) {
    return fail(kDamaged, "{}", problems.front());
  }
  if (!options.read_only) TRY(check_writable(options.store));
  return fmt::format("{} opens, at commit {}, in format {}", options.store,
                     volume->state()->commit(), volume->settings().format);
}

// Empty for a local store. A mount names its state directory, not its URL.
std::string url_of(const MountOptions& options) {
  if (!options.url.empty()) return options.url;
  const auto lease = WriterLease::read(StoreDirectory(system_disk(), options.store));
  return lease && *lease ? (*lease)->url : "";
}

Outcome examine_backend(const MountOptions& options, const std::string& url) {
  const RemoteStore remote(url, TRY(connect_to_store(url, {.patience = std::chrono::seconds(5)})));
  const WriterRecord last = TRY(remote.last_writer());
  if (last.number == 0) {
    if (options.read_only || has_had_store(options.mountpoint))
      return fail(ENOENT, "there is no store at {}", url);
    return url + " answers to these credentials, and has no store yet";
  }
  const auto lease = TRY(WriterLease::read(StoreDirectory(system_disk(), options.store)));
  if (last.kind == WriterRecord::Kind::kRelease || options.read_only || options.remote.take_over ||
      (lease && lease->record.token == last.token)) {
    return url + " answers to these credentials, and has a store";
  }
  return fail(EBUSY, "{} is in use by {}; if that one is gone for good, mount with -o take-over",
              url, printable(last.holder));
}

Outcome examine_state(const MountOptions& options) {
  TRY(check_writable(options.store));
  return options.store + " can hold the log and the index";
}

Outcome examine_writer(const MountOptions& options) {
  const auto lock = system_disk().open(options.store + "/lock", OpenMode::kRead);
  if (lock.failed_with(EACCES)) return fail(lock.error());
  if (!lock || TRY((*lock)->try_lock())) return "nobody is writing to the store";
  const std::string holder = "the store is in use by " + TRY((*lock)->read(0, 8 * kKiB));
  const auto mount = find_mount(options.mountpoint);
  if (options.mountpoint.empty() || (mount && mount->store == options.store)) return holder;
  return fail(EBUSY, "{}; it has one writer at a time", holder);
}

Outcome examine_space(const MountOptions& options) {
  const StoreDirectory directory(system_disk(), nearest_existing(options.store));
  SpaceGuard guard(directory);
  TRY(guard.resize(directory.read_settings().value_or(SettingsFile()).settings.block_bytes));
  const uint64_t room = TRY(guard.available(0)).free_bytes;
  if (room >= 2 * kMiB) return format_size(room) + " for new data, above the reserve";
  return fail(ENOSPC, "the disk of {} is full down to the reserve, so new data is refused",
              options.store);
}

}  // namespace

std::vector<Diagnosis> diagnose(const MountOptions& options) {
  std::vector<Diagnosis> found{{"device", examine_device()},
                               {"privilege", examine_privilege()},
                               {"other users", examine_sharing(options)}};
  if (!options.mountpoint.empty()) found.push_back({"mountpoint", examine_mountpoint(options)});
  if (find_mount(options.mountpoint)) {
    found.push_back({"beneath", examine_beneath(options.mountpoint)});
  }
  if (options.store.empty()) return found;
  const std::string url = url_of(options);
  found.push_back(url.empty() ? Diagnosis{"store", examine_store(options)}
                              : Diagnosis{"backend", examine_backend(options, url)});
  if (options.read_only) return found;
  if (!url.empty()) found.push_back({"state", examine_state(options)});
  found.push_back({"writer", examine_writer(options)});
  found.push_back({"space", examine_space(options)});
  return found;
}

}  // namespace packfs

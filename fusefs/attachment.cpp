#include "fusefs/attachment.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "base/descriptor.h"
#include "base/logging.h"
#include "fusefs/mounts/mountpoint.h"

namespace packfs {
namespace {

// With the defaults of libfuse.
unsigned long mount_flags(const KernelMount& options) {
  static const std::map<std::string_view, std::pair<unsigned long, bool>> kFlags{
      {"dev", {MS_NODEV, false}},       {"nodev", {MS_NODEV, true}},
      {"suid", {MS_NOSUID, false}},     {"nosuid", {MS_NOSUID, true}},
      {"exec", {MS_NOEXEC, false}},     {"noexec", {MS_NOEXEC, true}},
      {"sync", {MS_SYNCHRONOUS, true}}, {"async", {MS_SYNCHRONOUS, false}}};
  unsigned long flags = MS_NOATIME | MS_NODEV | MS_NOSUID;
  if (options.read_only) flags |= MS_RDONLY;
  for (const std::string& option : options.kernel_options) {
    if (!kFlags.contains(option)) continue;
    const auto [flag, on] = kFlags.at(option);
    flags = on ? flags | flag : flags & ~flag;
  }
  return flags;
}

// libfuse would first look at the mountpoint, which fails on a dead mount. Needs root. The mount is
// dead once the result is closed.
Result<Descriptor> mount_directly(const KernelMount& options) {
  Descriptor device(open("/dev/fuse", O_RDWR | O_CLOEXEC));
  if (!device) return fail_errno("open", "/dev/fuse");
  const std::string data =
      fmt::format("fd={},rootmode={:o},user_id={},group_id={},default_permissions,allow_other",
                  device.get(), S_IFDIR, getuid(), getgid());
  if (mount(options.store.c_str(), options.mountpoint.c_str(), "fuse.packfs", mount_flags(options),
            data.c_str()) != 0) {
    return fail_errno("mount on", options.mountpoint);
  }
  return device;
}

Status mount_with_libfuse(fuse_session* session, const std::string& target,
                          const KernelMount& options) {
  if (fuse_session_mount(session, target.c_str()) == 0) return {};
  return fail(EIO, "cannot mount on {}; 'packfs doctor {} {}' may tell why", options.mountpoint,
              options.store, options.mountpoint);
}

// Its mode keeps users out, and being immutable keeps root from writing.
Status guard_as_root(const std::string& path) {
  const Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!is_guarded(path) && fchmod(directory.get(), 0) != 0) return fail_errno("guard", path);
  int flags = 0;
  if (ioctl(directory.get(), FS_IOC_GETFLAGS, &flags) == 0) {
    flags |= FS_IMMUTABLE_FL;
    if (ioctl(directory.get(), FS_IOC_SETFLAGS, &flags) == 0) return {};
  }
  log_warning(fail_errno("keep root from writing to the bare directory", path).value().message);
  return {};
}

// fusermount3 wants the right to write to the directory, but not to list it: until it is covered,
// nobody can take it for empty.
Status mount_guarded_as_user(fuse_session* session, const KernelMount& options) {
  const Descriptor directory(open(options.mountpoint.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  const std::string bare = fmt::format("/proc/self/fd/{}", directory.get());
  if (chmod(bare.c_str(), S_IWUSR | S_IXUSR) != 0) return fail_errno("guard", options.mountpoint);
  Status mounted = mount_with_libfuse(session, options.mountpoint, options);
  std::error_code problem;
  if (mounted && chmod(bare.c_str(), S_IRUSR | S_IXUSR) == 0 &&
      !std::filesystem::is_empty(bare, problem)) {
    log_error(fmt::format("the mount hides files in the directory {}", options.mountpoint));
  }
  if (chmod(bare.c_str(), 0) != 0) log_failure(fail_errno("guard", options.mountpoint));
  return mounted;
}

}  // namespace

bool has_had_store(const std::string& mountpoint) {
  return find_mount(mountpoint) || is_guarded(mountpoint);
}

Status restore_placeholder(const KernelMount& options) {
  if (!options.placeholder) return {};
  if (geteuid() != 0) return fail(EPERM, "the mount option 'placeholder' is for root only");
  if (!find_mount(options.mountpoint) && is_guarded(options.mountpoint)) {
    TRY(mount_directly(options));
  }
  return {};
}

Status attach(fuse_session* session, const KernelMount& options) {
  const std::string& path = options.mountpoint;
  const bool root = geteuid() == 0;
  TRY(clear_dead_mounts(path, options.store, /*keep=*/root ? 1 : 0));
  TRY(check_mountpoint(path, options.store));
  if (!find_mount(path)) {
    std::error_code problem;
    std::filesystem::create_directories(path, problem);
    if (problem) return fail(problem.value(), "cannot create {}: {}", path, problem.message());
    if (options.guard || is_guarded(path)) {
      if (!root) return mount_guarded_as_user(session, options);
      TRY(guard_as_root(path));
    }
    if (!options.placeholder) return mount_with_libfuse(session, path, options);
    TRY(mount_directly(options));
  }
  return attach_to(session, TRY(mount_directly(options)), options);
}

Status attach_to(fuse_session* session, const Descriptor& device, const KernelMount& options) {
  const int for_session = fcntl(device.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  return mount_with_libfuse(session, fmt::format("/dev/fd/{}", for_session), options);
}

Status clear_dead_mounts(const std::string& mountpoint, const std::string& store, size_t keep) {
  while (true) {
    const auto top = find_mount(mountpoint);
    if (!top || top->store != store || top->layers <= keep || !is_dead(*top)) return {};
    TRY(unmount(mountpoint, /*detach=*/true));
  }
}

}  // namespace packfs

#include "fusefs/mounts/mountpoint.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/descriptor.h"
#include "base/text.h"
#include "index/tree/tree.h"

namespace packfs {
namespace {

namespace fs = std::filesystem;

// Fails with what it has said on standard error.
Status run_program(std::vector<std::string> words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("run", words[0]);
  const Descriptor output(ends[0]);
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  const int refused = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if ((errno = refused) != 0) return fail_errno("run", words[0]);

  std::string message;
  std::array<char, 512> buffer{};
  for (ssize_t got = 0;
       (got = TEMP_FAILURE_RETRY(read(output.get(), buffer.data(), buffer.size()))) > 0;) {
    message.append(buffer.data(), got);
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (status != 0) return fail(EIO, "{}", trim(message));
  return {};
}

// The kernel vouches for the option user_id.
uid_t maker_of(const mntent& entry) {
  const char* const option = hasmntopt(&entry, "user_id");
  if (option == nullptr) return static_cast<uid_t>(-1);
  return static_cast<uid_t>(strtoul(option + strlen("user_id="), nullptr, 10));
}

// With the stores that they claim to show.
std::vector<Mounted> claimed_mounts() {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  std::vector<Mounted> found;
  mntent entry{};
  std::string buffer(64 * kKiB, '\0');
  while (table && getmntent_r(table.get(), &entry, buffer.data(),
                              static_cast<int>(buffer.size())) != nullptr) {
    const auto covered = std::ranges::find(found, entry.mnt_dir, &Mounted::mountpoint);
    const size_t beneath = covered != found.end() ? covered->layers : 0;
    if (covered != found.end()) found.erase(covered);
    if (std::string_view(entry.mnt_type) == "fuse.packfs") {
      found.push_back({.mountpoint = entry.mnt_dir,
                       .store = entry.mnt_fsname,
                       .user = maker_of(entry),
                       .read_only = hasmntopt(&entry, "ro") != nullptr,
                       .layers = beneath + 1});
    }
  }
  return found;
}

// A true mount names its store by a canonical path. A link could be turned elsewhere later.
bool is_directory_of(uid_t user, const std::string& path) {
  std::error_code problem;
  struct stat status {};
  return path.starts_with('/') && fs::canonical(path, problem).native() == path &&
         stat(path.c_str(), &status) == 0 && status.st_uid == user;
}

Mounted vetted(Mounted mount) {
  if (!mount.is_trusted() && !is_directory_of(mount.user, mount.store)) mount.store.clear();
  return mount;
}

}  // namespace

Result<std::string> canonical_path(const std::string& path) {
  if (path.empty()) return fail(EINVAL, "a path is empty");
  std::error_code problem;
  fs::path resolved = fs::absolute(path, problem);
  // Resolve the last name by hand, as even looking at a dead mount fails.
  for (int links = 0; !problem && links < 40; ++links) {
    while (resolved.has_relative_path() &&
           (resolved.filename().empty() || resolved.filename() == ".")) {
      resolved = resolved.parent_path();
    }
    resolved = (fs::weakly_canonical(resolved.parent_path(), problem) / resolved.filename())
                   .lexically_normal();
    if (resolved.has_relative_path() && !resolved.has_filename()) resolved = resolved.parent_path();
    std::error_code no_link;
    const fs::path target = find_mount(resolved) ? fs::path() : fs::read_symlink(resolved, no_link);
    if (!problem && target.empty()) return resolved.string();
    resolved = resolved.parent_path() / target;
  }
  return fail(problem ? problem.value() : ELOOP, "cannot find {}: {}", path,
              problem ? problem.message() : "too many symbolic links");
}

bool Mounted::is_trusted() const { return user == 0 || user == geteuid(); }

std::vector<Mounted> all_mounts() {
  std::vector<Mounted> mounts = claimed_mounts();
  std::ranges::transform(mounts, mounts.begin(), vetted);
  return mounts;
}

std::optional<Mounted> find_mount(const std::string& mountpoint) {
  for (const Mounted& mount : claimed_mounts()) {
    if (mount.mountpoint == mountpoint) return vetted(mount);
  }
  return std::nullopt;
}

Result<std::string> store_behind(const Mounted& mount) {
  if (!mount.store.empty()) return mount.store;
  return fail(EACCES,
              "permission denied: user {} made the mount {}, and the store that it names is not "
              "theirs, or is closed to you; run this as that user, or name the store itself",
              mount.user, printable(mount.mountpoint));
}

// Not stat, which the kernel answers from its cache.
bool is_dead(const Mounted& mount) {
  struct statfs status {};
  return statfs(mount.mountpoint.c_str(), &status) != 0 &&
         (errno == ENOTCONN || errno == ECONNABORTED);
}

Status check_mountpoint(const std::string& mountpoint, const std::string& store) {
  if (is_within(mountpoint, store) || is_within(store, mountpoint)) {
    return fail(EINVAL, "the mountpoint {} overlaps the store {}; keep them apart", mountpoint,
                store);
  }
  if (const auto mount = find_mount(mountpoint)) {
    if (mount->store == store && is_dead(*mount)) return {};
    return fail(EBUSY, "{0} is already a mount of {1}; run 'packfs umount {0}' first", mountpoint,
                mount->store.empty() ? "another user" : "the store " + printable(mount->store));
  }
  std::error_code problem;
  const fs::directory_iterator first(mountpoint, problem);
  if (problem == std::errc::no_such_file_or_directory) return {};
  if (problem == std::errc::permission_denied && is_guarded(mountpoint)) return {};
  if (problem)
    return fail(problem.value(), "cannot mount on {}: {}", mountpoint, problem.message());
  if (first != fs::directory_iterator()) {
    return fail(ENOTEMPTY,
                "the mountpoint {} is not empty (it holds '{}'), and a mount would hide that",
                mountpoint, printable(first->path().filename().string()));
  }
  return {};
}

bool is_guarded(const std::string& mountpoint) {
  std::error_code ignored;
  const fs::file_status status = fs::status(mountpoint, ignored);
  return fs::is_directory(status) && (status.permissions() & fs::perms::all) == fs::perms::none;
}

Status unmount(const std::string& mountpoint, bool detach) {
  return run_program({"fusermount3", detach ? "-uz" : "-u", "--", mountpoint});
}

}  // namespace packfs

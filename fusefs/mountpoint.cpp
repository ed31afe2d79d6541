#include "fusefs/mountpoint.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "base/descriptor.h"
#include "base/text.h"
#include "index/tree/tree.h"

namespace packfs {
namespace {

namespace fs = std::filesystem;

// A child does these things because a daemon that waits on its own mount cannot be killed.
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

std::vector<Mounted> all_mounts() {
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
      found.push_back(
          {entry.mnt_dir, entry.mnt_fsname, hasmntopt(&entry, "ro") != nullptr, beneath + 1});
    }
  }
  return found;
}

std::optional<Mounted> find_mount(const std::string& mountpoint) {
  for (const Mounted& mount : all_mounts()) {
    if (mount.mountpoint == mountpoint) return mount;
  }
  return std::nullopt;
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
    return fail(EBUSY, "{} is already a mount of the store {}; run 'packfs umount {}' first",
                mountpoint, mount->store, mountpoint);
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

Status flush_mappings(const std::string& mountpoint) {
  return run_program({"sync", "--file-system", "--", mountpoint});
}

}  // namespace packfs

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cstdio>

#include "base/descriptor.h"
#include "base/disk.h"
#include "base/hot_file.h"
#include "base/logging.h"

namespace packfs {
namespace {

constexpr mode_t kOpenToGroup = S_ISGID | S_IRGRP | S_IXGRP;

struct Parent {
  explicit Parent(const std::string& path) { stat(parent_path(path).c_str(), &status); }

  bool is_open_to_group() const { return (status.st_mode & (S_ISGID | 077)) == kOpenToGroup; }
  bool is_private() const { return (status.st_mode & 077) == 0; }

  // What root makes in a user's store must stay usable by that user.
  void give_to_owner(const std::string& path) const {
    if (geteuid() == 0 && status.st_uid != 0)
      std::ignore = lchown(path.c_str(), status.st_uid, status.st_gid);
  }

  struct stat status {};
};

class SystemFile final : public File {
 public:
  SystemFile(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  const std::string& name() const override { return path_; }

  Result<uint64_t> size() const override {
    struct stat status {};
    if (fstat(fd_.get(), &status) != 0) return fail_errno("examine", path_);
    return static_cast<uint64_t>(status.st_size);
  }

  Result<std::string> read(uint64_t offset, size_t count) const override {
    std::string bytes(count, '\0');
    size_t done = 0;
    while (done < count) {
      ssize_t got = read_some(&bytes[done], count - done, offset + done);
      if (got < 0 && errno == EIO)
        got = read_past_bad_sector(&bytes[done], count - done, offset + done);
      if (got < 0) return fail_errno("read", path_);
      if (got == 0) break;
      done += static_cast<size_t>(got);
    }
    bytes.resize(done);
    // A large read is part of a scan, which the kernel follows by itself.
    if (count <= kMostScatteredBytes) hot_.note_read(fd_.get());
    return bytes;
  }

  Status write(uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t put = TEMP_FAILURE_RETRY(
          pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
      if (put < 0) return fail_errno("write", path_);
      bytes.remove_prefix(static_cast<size_t>(put));
      offset += static_cast<uint64_t>(put);
    }
    return {};
  }

  Status truncate(uint64_t size) override {
    if (ftruncate(fd_.get(), static_cast<off_t>(size)) != 0) return fail_errno("truncate", path_);
    return {};
  }

  Status sync() override {
    if (fdatasync(fd_.get()) != 0) return fail_errno("sync", path_);
    return {};
  }

  // It does not wait, so a failure to write is left for the sync to report.
  void start_writing(uint64_t offset, uint64_t count) override {
    sync_file_range(fd_.get(), static_cast<off_t>(offset), static_cast<off_t>(count),
                    SYNC_FILE_RANGE_WRITE);
  }

  int descriptor() const override { return fd_.get(); }

  Result<bool> try_lock() override {
    if (flock(fd_.get(), LOCK_EX | LOCK_NB) == 0) return true;
    if (errno == EWOULDBLOCK) return false;
    return fail_errno("lock", path_);
  }

 private:
  ssize_t read_some(char* into, size_t count, uint64_t offset) const {
    return TEMP_FAILURE_RETRY(pread(fd_.get(), into, count, static_cast<off_t>(offset)));
  }

  // One page, again. If it fails while the file's first or last page does not, the disk is alive
  // and the page is bad.
  ssize_t read_past_bad_sector(char* into, size_t count, uint64_t offset) const {
    constexpr uint64_t kPageBytes = 4096;
    count = std::min<uint64_t>(count, kPageBytes - offset % kPageBytes);
    const ssize_t got = read_some(into, count, offset);
    const uint64_t end = size().value_or(0);
    char probe = 0;
    if (got >= 0 || offset >= end) return got;
    if (read_some(&probe, 1, 0) != 1 && read_some(&probe, 1, end - 1) != 1) return -1;
    log_error(fmt::format("{} has an unreadable sector at byte {}", path_, offset));
    count = std::min<uint64_t>(count, end - offset);
    std::fill_n(into, count, '\0');
    return static_cast<ssize_t>(count);
  }

  static constexpr size_t kMostScatteredBytes = 128 << 10;

  Descriptor fd_;
  std::string path_;
  mutable HotFile hot_;
};

class SystemDisk final : public Disk {
 public:
  Result<std::shared_ptr<File>> open(const std::string& path, OpenMode mode) override {
    int flags = O_CLOEXEC | (mode == OpenMode::kRead ? O_RDONLY : O_RDWR | O_CREAT | O_NOFOLLOW);
    if (mode == OpenMode::kReplace) flags |= O_TRUNC;
    Descriptor fd(::open(path.c_str(), flags, 0600));
    if (!fd) return fail_errno("open", path);
    if (mode != OpenMode::kRead) {
      const Parent parent(path);
      if (parent.is_open_to_group()) fchmod(fd.get(), 0640);
      if (parent.is_open_to_group() || parent.is_private()) parent.give_to_owner(path);
    }
    return std::make_shared<SystemFile>(std::move(fd), path);
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& directory) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(directory.c_str()), closedir);
    if (!stream) return fail_errno("list", directory);
    std::vector<DirectoryEntry> entries;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) break;
      const std::string name = entry->d_name;
      if (name == "." || name == "..") continue;
      struct stat status {};
      if (fstatat(dirfd(stream.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
        entries.push_back({name, static_cast<uint64_t>(status.st_size)});
      } else if (errno != ENOENT) {
        break;
      }
    }
    if (errno != 0) return fail_errno("list", directory);
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    return entries;
  }

  bool is_link(const std::string& path) override {
    struct stat status {};
    return lstat(path.c_str(), &status) == 0 && S_ISLNK(status.st_mode);
  }

  uint64_t last_written(const std::string& path) override {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return 0;
    return static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
  }

  Status make_directory(const std::string& path) override {
    if (mkdir(path.c_str(), 0700) == 0) {
      if (const Parent parent(path); parent.is_private()) parent.give_to_owner(path);
    } else if (errno == EEXIST) {
      // One that is not ours keeps its mode, and our files are private.
      if (!is_link(path)) chmod(path.c_str(), 0700);
    } else {
      return fail_errno("create", path);
    }
    return {};
  }

  Status make_subdirectory(const std::string& path) override {
    const Parent parent(path);
    if (!parent.is_open_to_group()) return make_directory(path);
    if (mkdir(path.c_str(), 0700) != 0)
      return errno == EEXIST ? Status() : fail_errno("create", path);
    parent.give_to_owner(path);
    chmod(path.c_str(), 0700 | kOpenToGroup);
    return {};
  }

  Status rename(const std::string& from, const std::string& to, bool replace) override {
    const unsigned flags = replace ? 0 : RENAME_NOREPLACE;
    if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0) return {};
    // NFS has no RENAME_NOREPLACE, but its link is as atomic.
    if (errno == EINVAL && !replace && link(from.c_str(), to.c_str()) == 0) return remove(from);
    return fail_errno("create", to);
  }

  Status remove(const std::string& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) return fail_errno("remove", path);
    return {};
  }

  Status sync_directory(const std::string& path) override {
    const Descriptor fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!fd || fsync(fd.get()) != 0) return fail_errno("sync", path);
    return {};
  }

  Result<DiskSpace> space(const std::string& path) override {
    struct statvfs status {};
    if (statvfs(path.c_str(), &status) != 0) return fail_errno("measure the disk of", path);
    return DiskSpace{status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize};
  }

  Result<std::shared_ptr<File>> occupy(const std::string& directory, uint64_t bytes) override {
    Descriptor fd(::open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
    if (!fd || fallocate(fd.get(), 0, 0, static_cast<off_t>(bytes)) != 0) {
      return fail_errno("set space aside in", directory);
    }
    return std::make_shared<SystemFile>(std::move(fd), directory);
  }
};

}  // namespace

std::shared_ptr<File> system_file(Descriptor descriptor, std::string path) {
  return std::make_shared<SystemFile>(std::move(descriptor), std::move(path));
}

Disk& system_disk() {
  static SystemDisk disk;
  return disk;
}

}  // namespace packfs

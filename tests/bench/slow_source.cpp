// Shows a directory read-only, and delays each open and opendir as a file server's distance does.
// Usage: bench_slow_source DIRECTORY MILLISECONDS MOUNTPOINT
// It stays in the foreground. Once unmounted, it prints the most opens that waited at one time and
// how many reads there were.

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <fuse.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <string>
#include <thread>

namespace {

std::string top;
std::chrono::duration<double, std::milli> delay;

std::mutex waiting_mutex;
int waiting = 0;
int most_waiting = 0;
std::atomic<size_t> reads = 0;

void count_waiting(int change) {
  const std::lock_guard lock(waiting_mutex);
  most_waiting = std::max(most_waiting, waiting += change);
}

int or_errno(ssize_t result) { return result < 0 ? -errno : static_cast<int>(result); }

int descriptor_of(const fuse_file_info* file) { return static_cast<int>(file->fh); }

void* start(fuse_conn_info* connection, fuse_config* config) {
  // As with NFS, a listing brings the attributes, and they are cached.
  connection->want &= ~FUSE_CAP_READDIRPLUS_AUTO;
  config->entry_timeout = config->attr_timeout = 60;
  config->use_ino = 1;
  return nullptr;
}

int get_attributes(const char* path, struct stat* status, fuse_file_info*) {
  return or_errno(lstat((top + path).c_str(), status));
}

int read_link(const char* path, char* target, size_t room) {
  const int size = or_errno(readlink((top + path).c_str(), target, room - 1));
  if (size >= 0) target[size] = '\0';
  return std::min(size, 0);
}

int open_slowly(const char* path, fuse_file_info* file) {
  count_waiting(1);
  std::this_thread::sleep_for(delay);
  count_waiting(-1);
  const int fd = or_errno(open((top + path).c_str(), O_RDONLY));
  file->fh = fd;
  return std::min(fd, 0);
}

int read_bytes(const char*, char* into, size_t size, off_t offset, fuse_file_info* file) {
  ++reads;
  return or_errno(pread(descriptor_of(file), into, size, offset));
}

int list(const char* path, void* into, fuse_fill_dir_t fill, off_t offset, fuse_file_info* file,
         fuse_readdir_flags) {
  DIR* stream = opendir((top + path).c_str());
  if (stream == nullptr) return -errno;
  seekdir(stream, offset);
  while (const dirent* entry = readdir(stream)) {
    struct stat status {};
    if (fstatat(descriptor_of(file), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (fill(into, entry->d_name, &status, entry->d_off, FUSE_FILL_DIR_PLUS) != 0) break;
  }
  return or_errno(closedir(stream));
}

int release(const char*, fuse_file_info* file) { return or_errno(close(descriptor_of(file))); }

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    fmt::print(stderr, "Usage: bench_slow_source DIRECTORY MILLISECONDS MOUNTPOINT\n");
    return 2;
  }
  top = std::filesystem::absolute(argv[1]);
  delay = decltype(delay)(std::stod(argv[2]));
  const fuse_operations operations{.getattr = get_attributes,
                                   .readlink = read_link,
                                   .open = open_slowly,
                                   .read = read_bytes,
                                   .release = release,
                                   .opendir = open_slowly,
                                   .readdir = list,
                                   .releasedir = release,
                                   .init = start};
  std::string foreground = "-f";
  std::string options = "-oro,max_threads=300,max_idle_threads=300";
  std::array words{argv[0], foreground.data(), options.data(), argv[3]};
  const int status = fuse_main(words.size(), words.data(), &operations, nullptr);
  fmt::print("{} {}\n", most_waiting, reads.load());
  return status;
}

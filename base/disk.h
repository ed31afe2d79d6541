#pragma once

// The seam for local files. Tests put a disk here that forgets what was not synced.
// All of it is thread-safe, and every error names its path.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace packfs {

// Bytes that can be read by range.
class Readable {
 public:
  virtual ~Readable() = default;

  virtual const std::string& name() const = 0;
  virtual Result<uint64_t> size() const = 0;
  // Gives fewer than `count` bytes only at the end. A bad sector may read as zeros: checksums then
  // treat it as any other damage, and it harms no more than it must.
  virtual Result<std::string> read(uint64_t offset, size_t count) const = 0;

  // For a reader whose checks have failed. Returns whether reading again may give better bytes.
  virtual bool mend() const { return false; }

  // Fails with kDamaged if the bytes end early.
  Result<std::string> read_exactly(uint64_t offset, size_t count) const;
};

// Runs `read`, and once more if that finds damage and `object` can be mended.
template <class Read>
auto mending(const Readable& object, const Read& read) -> decltype(read()) {
  if (auto outcome = read(); !outcome.failed_with(kDamaged) || !object.mend()) return outcome;
  return read();
}

// Stays usable after its name is removed.
class File : public Readable {
 public:
  // A failure may leave a part of `bytes` written.
  virtual Status write(uint64_t offset, std::string_view bytes) = 0;
  virtual Status truncate(uint64_t size) = 0;
  // Makes the bytes durable, but not the name. After a failure, a later success proves nothing.
  virtual Status sync() = 0;
  // A hint that these bytes are final, so that a later sync finds less to wait for.
  virtual void start_writing(uint64_t /*offset*/, uint64_t /*count*/) {}
  // Takes an exclusive lock until the file is closed; false if another holds it.
  virtual Result<bool> try_lock() = 0;
  // For sharing it, and its lock, with another process; -1 if it is not the system's.
  virtual int descriptor() const { return -1; }
};

enum class OpenMode : uint8_t {
  kRead,
  kUpdate,   // creates the file if it is missing
  kReplace,  // creates or empties it
};

struct DirectoryEntry {
  std::string name;
  uint64_t size = 0;
};

struct DiskSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
};

// What it creates is private to the user. But in a directory that a group may read and that has the
// set-group-id bit, that group may read new files and subdirectories too.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual Result<std::shared_ptr<File>> open(const std::string& path, OpenMode mode) = 0;
  // Sorted by name.
  virtual Result<std::vector<DirectoryEntry>> list(const std::string& directory) = 0;
  // Whether it is a symbolic link, which others have made.
  virtual bool is_link(const std::string& /*path*/) { return false; }
  // A number that changes when a program writes to the file, but not when it rots; 0 if unknown.
  virtual uint64_t last_written(const std::string& /*path*/) { return 0; }
  // Succeeds if the directory exists, and makes that one private too, unless it is behind a link.
  virtual Status make_directory(const std::string& path) = 0;
  // The same for one that is open to whatever group its parent is.
  virtual Status make_subdirectory(const std::string& path) { return make_directory(path); }
  // Without `replace`, fails with EEXIST if `to` exists.
  virtual Status rename(const std::string& from, const std::string& to, bool replace) = 0;
  // Removes a file or an empty directory. Succeeds if there is none.
  virtual Status remove(const std::string& path) = 0;
  virtual Status sync_directory(const std::string& path) = 0;
  virtual Result<DiskSpace> space(const std::string& path) = 0;
  // A file with no name that occupies `bytes` of the directory's disk until it is closed.
  virtual Result<std::shared_ptr<File>> occupy(const std::string& directory, uint64_t bytes) = 0;

  bool exists(const std::string& path);
  Result<std::string> read_file(const std::string& path);
  // Durable, and atomic under a crash.
  Status replace_file(const std::string& path, std::string_view bytes);
  // Durable, and with any parents that are missing.
  Status make_directories(const std::string& path);
  // The bytes of the files directly in `directory`; 0 if it cannot be listed.
  uint64_t bytes_in(const std::string& directory);
};

Disk& system_disk();
// A file of that disk which another process has opened.
std::shared_ptr<File> system_file(Descriptor descriptor, std::string path);

// "." for a path with no slash.
std::string parent_path(std::string_view path);

}  // namespace packfs

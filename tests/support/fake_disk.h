#pragma once

#include "base/disk.h"

namespace packfs {

// A disk in memory that knows what was synced: file data by File::sync, names by sync_directory.
// It starts as an empty root, where relative paths start too. Thread-safe; files may outlive it.
class FakeDisk final : public Disk {
 public:
  FakeDisk();

  Result<std::shared_ptr<File>> open(const std::string& path, OpenMode mode) override;
  Result<std::vector<DirectoryEntry>> list(const std::string& directory) override;
  Status make_directory(const std::string& path) override;
  Status rename(const std::string& from, const std::string& to, bool replace) override;
  Status remove(const std::string& path) override;
  Status sync_directory(const std::string& path) override;
  Result<DiskSpace> space(const std::string& path) override;
  Result<std::shared_ptr<File>> occupy(const std::string& directory, uint64_t bytes) override;

  // Lets `count` more mutating operations through. The next fails with EIO, a write after storing
  // a part of its bytes, and so does every call, reads included, until power_cut or kill.
  void crash_after(uint64_t count);
  bool crashed() const;
  // Writes, truncations, syncs, creations, renames and removals so far.
  uint64_t operations() const;
  uint64_t bytes_written() const;

  // Restarts the machine. A seed that is a multiple of 4 forgets all that was not synced; another
  // keeps a random subset of the writes, page by page, and of the changes to names.
  // Otherwise as kill.
  void power_cut(uint64_t seed);
  // Restarts the process: open files fail from now on, locks are dropped and planned faults are
  // called off. What was not synced stays so, for a later power_cut to forget.
  void kill();

  // A write beyond it stores what fits and fails with ENOSPC. The default is 1 TiB.
  void set_capacity(uint64_t bytes);
  // The next `count` syncs of such paths fail with EIO. As on Linux, a file's unsynced data then
  // counts as clean: it stays readable, but is never durable unless it is written again.
  void fail_sync(std::string path_substring, uint64_t count = 1);

  // The absolute paths of all files, sorted.
  std::vector<std::string> files() const;
  // Damage, both to what is read and to what is durable. These throw if there is no such place.
  void flip_bit(const std::string& path, uint64_t bit);
  void cut(const std::string& path, uint64_t size);

  // An independent disk as kill would leave this one. Bytes are shared until they are changed.
  std::unique_ptr<FakeDisk> clone() const;

 private:
  struct State;
  class OpenFile;

  std::shared_ptr<State> state_;
};

}  // namespace packfs

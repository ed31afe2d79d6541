#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "base/disk.h"

namespace packfs {

// Checksummed values in files, of which the least recently used go. Nothing is synced or locked: a
// file that a crash or another process left torn is a miss. Failures are misses too. Thread-safe.
class CacheDirectory {
 public:
  CacheDirectory(Disk& disk, std::string directory, uint64_t capacity_bytes);

  // A key is a file name.
  std::optional<std::string> get(const std::string& key);
  // Does not check the value.
  bool has(const std::string& key);
  void put(const std::string& key, std::string_view value);
  // Counts as a use.
  void touch(const std::string& key);
  void erase(const std::string& key);
  // Durable, and for the values of all processes.
  Status clear();

 private:
  std::string path(const std::string& key) const;
  bool make_room(uint64_t cost);
  Status trim(uint64_t cost, uint64_t shortfall);

  Disk& disk_;
  const std::string directory_;
  const uint64_t capacity_;

  std::mutex room_mutex_;
  uint64_t allowance_ = 0;  // what may be written before the directory is measured again

  std::mutex uses_mutex_;
  std::map<std::string, uint64_t> last_use_;
  uint64_t uses_ = 0;
};

}  // namespace packfs

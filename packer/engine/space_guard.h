#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "packer/engine/storage/store_directory.h"

namespace packfs {

// Keeps the store's disk from filling so far that nothing can be freed any more. Thread-safe.
class SpaceGuard {
 public:
  explicit SpaceGuard(StoreDirectory directory) : directory_(std::move(directory)) {}

  const std::string& path() const { return directory_.path(); }

  // Measures the disk and the index, and sets the reserve: room for deletes, one repack, a
  // checkpoint and LevelDB's own compaction.
  Status resize(uint64_t block_bytes);
  // The block size, or less on a disk so small that a repack of a full block might not fit.
  uint64_t container_bytes(uint64_t block_bytes) const {
    return std::min(block_bytes, most_container_bytes_.load());
  }

  // Whether `bytes` more in the log leave the reserve free, even while all of it is sealed.
  bool admits(uint64_t bytes, uint64_t unsealed_bytes);
  // What is left for new data, and the size of the disk.
  Result<DiskSpace> available(uint64_t unsealed_bytes) const;
  // Whether it is time to give up history and to repack for space.
  bool is_low() const;

  // The ballast is for when others fill the disk: dropping it makes room to log and commit deletes.
  void take_ballast();
  bool drop_ballast();
  // Deletes free space only once all of the log is sealed. So while there is ballast, what is
  // admitted also occupies the room for its containers, until a seal asks for it.
  void release_seal_room();

 private:
  void occupy_seal_room(uint64_t bytes);

  const StoreDirectory directory_;
  std::atomic<uint64_t> most_container_bytes_ = UINT64_MAX;
  std::atomic<uint64_t> reserve_bytes_ = 0;

  std::mutex mutex_;
  uint64_t credit_bytes_ = 0;  // may be admitted without measuring again
  std::shared_ptr<File> ballast_;
  uint64_t ballast_bytes_ = 0;
  std::vector<std::shared_ptr<File>> seal_room_;
  std::atomic<uint64_t> seal_room_bytes_ = 0;
  uint64_t seal_room_lacks_bytes_ = 0;
};

}  // namespace packfs

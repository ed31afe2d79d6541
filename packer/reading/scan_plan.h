#pragma once

#include <random>

#include "packer/reading/scanned_containers.h"
#include "packer/reading/selection.h"

namespace packfs {

struct ScanOptions {
  Selection selection;           // of which it takes the regular files
  std::optional<uint64_t> seed;  // shuffles
  uint64_t shard = 0;
  uint64_t shards = 1;
  uint64_t window_bytes = 64 * kMiB;  // within which a shuffle mixes files
};

// Chosen files that are neighbours in their directory, and start in the same frame.
struct FileRun {
  size_t directory = 0;  // in the plan's list
  Cookie after = 0;      // they follow this entry, and `skip` other chosen files
  uint32_t skip = 0;
  uint32_t files = 0;
  uint64_t weight = 0;        // their bytes, and a little for each
  ContainerId container = 0;  // 0 if they must be read one by one
  uint32_t first_frame = 0;
  uint32_t last_frame = 0;
};

// What a scan reads, and in which order. It takes memory for each run, but for no single file.
struct ScanPlan {
  struct Directory {
    Ino ino = 0;
    std::string path;
  };

  std::vector<Directory> directories;
  std::vector<FileRun> runs;  // those that share a frame lie together
  std::string lone_path;      // if the selection starts at a file, and not at a directory
};

// Reads the tree and the seek tables. Which files a shard gets depends on the tree alone, so shards
// agree even if the store is repacked between their plans. They differ by one file at most.
Result<ScanPlan> plan_scan(const FixedTree& tree, const ScanOptions& options,
                           ScannedContainers& containers);

// Unlike std::shuffle, it gives the same order with every standard library.
template <class T>
void shuffle_by(std::mt19937_64& random, std::vector<T>& items) {
  for (size_t left = items.size(); left > 1; --left)
    std::swap(items[left - 1], items[random() % left]);
}

}  // namespace packfs

#pragma once

#include <map>
#include <string>
#include <string_view>

#include "packer/volume/settings.h"

namespace packfs {

// Decides which partitions get containers of their own in one packing job.
class Partitions {
 public:
  explicit Partitions(const Settings& settings)
      : depth_(settings.partition_depth), least_bytes_(settings.partition_bytes) {}

  // The partition that a directory is or lies in; "" if none.
  std::string_view of(std::string_view directory) const;

  // Counts bytes of the job that lie in `directory`.
  void count(std::string_view directory, uint64_t bytes);
  // Notes that a partition has containers of its own already.
  void establish(std::string_view partition) { count(partition, least_bytes_); }

  // As of(), but "" for a partition that is too small. One container holds one group.
  std::string_view group(std::string_view directory) const;

 private:
  uint64_t depth_;
  uint64_t least_bytes_;
  std::map<std::string, uint64_t, std::less<>> bytes_;
};

// "" for a path in the root.
std::string_view directory_of(std::string_view path);

}  // namespace packfs

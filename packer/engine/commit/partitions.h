#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

#include "index/tree/path_finder.h"
#include "packer/engine/storage/settings.h"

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

  // The keys of a map by directory, in the order of packing: group by group. Directory 0 stands for
  // what has none.
  Result<std::vector<Ino>> packing_order(const auto& by_directory, PathFinder& paths) const {
    std::vector<std::pair<std::string_view, Ino>> order;
    for (const auto& [directory, items] : by_directory)
      order.emplace_back(group(TRY(path_of(directory, paths))), directory);
    std::ranges::sort(order);
    std::vector<Ino> directories;
    for (const auto& [name, directory] : order) directories.push_back(directory);
    return directories;
  }
  // "" for directory 0, and for one that is too deep to be spelled out.
  static Result<std::string> path_of(Ino directory, PathFinder& paths);

 private:
  uint64_t depth_;
  uint64_t least_bytes_;
  std::map<std::string, uint64_t, std::less<>> bytes_;
};

}  // namespace packfs

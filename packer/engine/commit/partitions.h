#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>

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

  // The keys of a map by directory, in the order of packing: group by group.
  std::vector<std::string_view> packing_order(const auto& by_directory) const {
    std::vector<std::string_view> order;
    order.reserve(by_directory.size());
    for (const auto& [directory, items] : by_directory) order.emplace_back(directory);
    std::ranges::stable_sort(order, {}, [this](std::string_view each) { return group(each); });
    return order;
  }

 private:
  uint64_t depth_;
  uint64_t least_bytes_;
  std::map<std::string, uint64_t, std::less<>> bytes_;
};

}  // namespace packfs

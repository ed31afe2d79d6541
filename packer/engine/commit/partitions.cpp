#include "packer/engine/commit/partitions.h"

namespace packfs {

std::string_view Partitions::of(std::string_view directory) const {
  size_t length = 0;
  uint64_t depth = 0;
  for (const std::string_view name : split(directory, '/')) {
    const size_t equals = name.find('=');
    if (depth_ > 0 ? ++depth == depth_ : equals != 0 && equals != std::string_view::npos) {
      length = static_cast<size_t>(name.end() - directory.begin());
    }
  }
  return directory.substr(0, length);
}

void Partitions::count(std::string_view directory, uint64_t bytes) {
  const std::string_view partition = of(directory);
  if (!partition.empty()) bytes_[std::string(partition)] += bytes;
}

std::string_view Partitions::group(std::string_view directory) const {
  const auto found = bytes_.find(of(directory));
  if (found == bytes_.end() || found->second < least_bytes_) return {};
  return found->first;
}

}  // namespace packfs

#include "packer/engine/commit/partitions.h"

namespace packfs {

std::string_view Partitions::of(std::string_view directory) const {
  constexpr size_t kLongestBytes = 1024;
  size_t length = 0;
  uint64_t depth = 0;
  for (const std::string_view name : split(directory.substr(0, kLongestBytes + 1), '/')) {
    if (static_cast<size_t>(name.end() - directory.begin()) > kLongestBytes) break;
    const size_t equals = name.find('=');
    if (depth_ > 0 ? ++depth == depth_ : equals != 0 && equals != std::string_view::npos) {
      length = static_cast<size_t>(name.end() - directory.begin());
    }
  }
  return directory.substr(0, length);
}

Result<std::string> Partitions::path_of(Ino directory, PathFinder& paths) {
  auto path = directory == 0 ? std::string() : paths.directory(directory);
  return path.failed_with(ENAMETOOLONG) ? std::string() : path;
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

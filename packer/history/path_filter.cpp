#include "packer/history/path_filter.h"

#include <algorithm>

#include "index/tree/tree.h"

namespace packfs {

void PathFilter::exclude_temporary() {
  for (const char* pattern : {".*", "*.filepart", "*.part", "*.tmp", "*._COPYING_", "_temporary/"})
    excludes.emplace_back(pattern);
}

bool PathFilter::is_excluded(std::string_view path, bool is_directory) const {
  return std::ranges::any_of(
      excludes, [&](const PathPattern& pattern) { return pattern.matches(path, is_directory); });
}

bool PathFilter::accepts(std::string_view path, bool is_directory) const {
  const auto hit = [&](const PathPattern& pattern) { return pattern.matches(path, is_directory); };
  return is_within(path, below) && !is_excluded(path, is_directory) &&
         (includes.empty() || is_directory || std::ranges::any_of(includes, hit));
}

}  // namespace packfs

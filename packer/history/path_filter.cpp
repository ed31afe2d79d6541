#include "packer/history/path_filter.h"

#include <fnmatch.h>

#include <algorithm>

#include "index/tree/tree.h"

namespace packfs {
namespace {

bool matches(std::string pattern, const std::string& path, bool is_directory) {
  const bool directories_only = pattern.ends_with('/');
  if (directories_only) pattern.pop_back();
  const bool anchored = pattern.find('/') != std::string::npos;
  if (pattern.starts_with('/')) pattern.erase(0, 1);
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string tried = anchored ? path.substr(0, end) : path.substr(start, end - start);
    if ((!directories_only || is_directory || end < path.size()) &&
        fnmatch(pattern.c_str(), tried.c_str(), FNM_PATHNAME) == 0) {
      return true;
    }
    start = end + 1;
  }
  return false;
}

}  // namespace

void PathFilter::exclude_temporary() {
  excludes.insert(excludes.end(),
                  {".*", "*.filepart", "*.part", "*.tmp", "*._COPYING_", "_temporary/"});
}

bool PathFilter::accepts(const std::string& path, bool is_directory) const {
  const auto hit = [&](const std::string& pattern) { return matches(pattern, path, is_directory); };
  return is_within(path, below) && std::ranges::none_of(excludes, hit) &&
         (includes.empty() || is_directory || std::ranges::any_of(includes, hit));
}

}  // namespace packfs

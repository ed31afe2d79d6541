#pragma once

#include <string>
#include <vector>

namespace packfs {

// Chooses paths by shell patterns. A pattern with no slash is tried on every name in the path, and
// one with a slash on the path from the root; a final slash matches directories only. What matches
// a directory matches all below it.
struct PathFilter {
  std::string below;                  // only what lies below this directory, or this file
  std::vector<std::string> includes;  // if there are any, a file must match one
  std::vector<std::string> excludes;

  // The names that uploaders and jobs use for what is not finished.
  void exclude_temporary();
  bool accepts(const std::string& path, bool is_directory) const;
};

}  // namespace packfs

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "packer/history/path_pattern.h"

namespace packfs {

// Chooses paths. It judges each on its own, so they may come in any order and on any thread, and
// a walk need not enter a directory that an exclude matches.
struct PathFilter {
  std::string below;                  // only what lies below this directory, or this file
  std::vector<PathPattern> includes;  // if there are any, a file must match one
  std::vector<PathPattern> excludes;  // these win over includes

  // The names that uploaders and jobs use for what is not finished.
  void exclude_temporary();
  bool is_excluded(std::string_view path, bool is_directory) const;
  bool accepts(std::string_view path, bool is_directory) const;
};

}  // namespace packfs

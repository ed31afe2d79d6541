#pragma once

// The options that choose paths by pattern.

#include <atomic>
#include <string_view>
#include <vector>

#include "packer/history/path_filter.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"

namespace packfs {

inline const Parameter kInclude{Parameter::Kind::kOption, "--include",
                                "only files that match; may be repeated", "PATTERN"};
inline const Parameter kExclude{Parameter::Kind::kOption, "--exclude",
                                "nothing that matches; may be repeated", "PATTERN"};
inline const Parameter kExcludeFrom{Parameter::Kind::kOption, "--exclude-from",
                                    "exclude the patterns in this file, one on each line", "FILE"};
inline const Parameter kExcludeTemporary{
    Parameter::Kind::kFlag, "--exclude-temporary",
    "exclude .* *.filepart *.part *.tmp *._COPYING_ _temporary/"};

// Adds an --exclude for each pattern in each --exclude-from. This runs as the user, once: a daemon
// must not open a file in a caller's name.
Status read_pattern_files(Arguments& arguments);

PathFilter path_filter_from(const Arguments& arguments, std::string below = "");

// Finds the patterns that no path has matched.
class UnmatchedPatterns {
 public:
  explicit UnmatchedPatterns(const PathFilter& filter);

  // Thread-safe.
  void see(std::string_view path, bool is_directory);
  void warn(Console& console) const;

 private:
  std::vector<PathPattern> patterns_;
  std::vector<std::atomic<bool>> matched_;
};

}  // namespace packfs

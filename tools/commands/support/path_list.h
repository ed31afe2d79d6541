#pragma once

// For commands that take any number of paths in the tree.

#include "tools/commands/support/command.h"

namespace packfs {

inline const Parameter kPathsFrom{Parameter::Kind::kOption, "--paths-from",
                                  "more paths, on lines or ended by NUL; - is standard input",
                                  "FILE"};

// For Command::around: makes that file the command's input, as a daemon can read only that.
Result<int> with_paths_as_input(const Arguments& arguments, Console& console, const Runner& run);

// Each PATH, and those in the file. It refuses the root.
Result<PathSet> listed_paths(const Session& session);

}  // namespace packfs

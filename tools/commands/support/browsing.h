#pragma once

// What the commands share that only read files. They never run in a daemon, and take no lock.

#include "packer/reading/fixed_tree.h"
#include "tools/commands/support/command.h"

namespace packfs {

inline const Parameter kAsOf{Parameter::Kind::kOption, "--as-of", std::string(kWhenHelp), "WHEN"};

struct Browsed {
  std::unique_ptr<Volume> volume;
  FixedTree tree;  // as it is now, or at --as-of
  std::string path;
};

// Opens TARGET. `path_argument` names the argument that is a path in the tree.
Result<Browsed> browse(const Arguments& arguments, const std::string& path_argument = "PATH");

}  // namespace packfs

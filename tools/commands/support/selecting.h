#pragma once

#include "packer/reading/selection.h"
#include "tools/commands/support/browsing.h"

namespace packfs {

// The options by which find and export choose.

// `before`, those options, and `after`.
std::vector<Parameter> with_selection(std::vector<Parameter> before,
                                      const std::vector<Parameter>& after);
// Fails with kWrongUsage. Its place in the tree is still to be set.
Result<Selection> selection_from(const Arguments& arguments);

}  // namespace packfs

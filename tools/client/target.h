#pragma once

#include <string>

#include "base/result.h"

namespace packfs {

// What people mean by the names that they give for a store, and for a path in it.

// The store that a TARGET names, as a canonical path or URL. For a remote store that is mounted
// here for writing, by this user or root, that is the state directory.
Result<std::string> store_of(const std::string& target);

// Without ".", and with no slash too many.
Result<std::string> path_in_tree(std::string_view typed);

}  // namespace packfs

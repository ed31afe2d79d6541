#pragma once

// Paths that lie inside a mount or a store, which people take for a TARGET of their own.

#include <optional>
#include <string>

#include "base/result.h"

namespace packfs {

struct PlaceInMount {
  std::string mountpoint;
  std::string path;  // in its tree; never the top
};

// Where a typed path, which need not exist, lies below a mountpoint. Gives nothing for a URL, a
// mountpoint, a store, or a path on another filesystem that is mounted further down.
std::optional<PlaceInMount> place_in_mount(const std::string& typed);

// Fails if opening `typed` for writing would make a new store inside a mount or another store.
Status check_not_nested(const std::string& typed);

}  // namespace packfs

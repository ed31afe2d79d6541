#pragma once

// Sources that stand in front of another.

#include "packer/interchange/directory_source.h"

namespace packfs {

using Accepts = decltype(WalkOptions::accepts);

// Leaves out what a filter rejects.
std::unique_ptr<Source> filtered(std::unique_ptr<Source> all, Accepts accepts);

// A walk that learns how long it is from a second one, which runs ahead if the first takes a while.
std::unique_ptr<Source> counted(std::unique_ptr<DirectorySource> walk, const std::string& path,
                                WalkOptions options);

}  // namespace packfs

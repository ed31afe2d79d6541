#pragma once

#include "tools/daemon/mount_options.h"

namespace packfs {

struct Diagnosis {
  std::string_view subject;
  Result<std::string> outcome;  // how it is, or what is wrong and what to do
};

// Checks all that a mount needs, and changes nothing. The store and the mountpoint may be empty.
std::vector<Diagnosis> diagnose(const MountOptions& options);

}  // namespace packfs

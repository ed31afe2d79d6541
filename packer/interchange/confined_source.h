#pragma once

// Runs a source in a process of its own, for a library whose appetite nothing else can bound.

#include <functional>
#include <memory>

#include "base/result.h"
#include "packer/interchange/item.h"

namespace packfs {

struct Confinement {
  int descriptor = -1;  // the only one that the source may use
  uint64_t memory_bytes = 0;
  std::string name;                   // for messages
  std::function<bool()> interrupted;  // as in ArchiveOptions
};

// `open` runs in the new process, and its failure is that of the first next(). Every file is read,
// wanted or not. Hard links and xattrs are not passed on.
Result<std::unique_ptr<Source>> confined(
    const Confinement& confinement, const std::function<Result<std::unique_ptr<Source>>()>& open);

}  // namespace packfs

#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

struct CopyReport {
  CommitNumber commit = 0;
  uint64_t containers = 0;  // that the copy lacked
  uint64_t bytes = 0;
  uint64_t removed = 0;  // containers that it no longer needs
  uint64_t kept = 0;     // objects that the source lacks, if there is no key to judge them
};

// Makes `destination`, a path or a URL, the same store as `source` at its last commit, with its
// history and settings. It sends only what is new and reads that back. It refuses a destination
// with anything of its own, and a damaged source; an earlier copy then stays as it was, as it does
// after an interruption. `source` may have a writer, which it does not hold up. With `verify`, the
// containers of an earlier copy are read too, and sent again if they are damaged. A new copy is
// encrypted as the source is, or with the `new_key` of the options.
Result<CopyReport> copy_store(const std::string& source, const std::string& destination,
                              bool verify, const VolumeOptions& options, const Progress& progress);

}  // namespace packfs

#pragma once

#include "packer/transfer/import.h"

namespace packfs {

struct VerifyOptions {
  std::string into;
  // The source itself, if the files that match are to be removed from it.
  RemovableSource* remove_from = nullptr;
  bool dry_run = false;  // of removing
};

// Directories count in `failed` alone.
struct VerifyReport {
  uint64_t verified = 0;
  uint64_t removed = 0;
  uint64_t failed = 0;
  uint64_t bytes = 0;
  // Names that the tree has, whether they differ or not, and names that it lacks. They run ahead of
  // the complaints.
  uint64_t found = 0;
  uint64_t missing = 0;
};

// The cause in a complaint about a name that the tree lacks.
inline constexpr std::string_view kNotInStore = "it is not in the store";

// Flushes, then compares each item of a source with its committed copy: bytes, type, mtime, mode,
// owner, xattrs and hard links. What only the tree has is no difference, nor is a directory's
// mtime. Of a name that the source repeats, the last counts. A file is removed only if a remote
// store's server has been seen to hold its copy.
Status verify_tree(Volume& volume, Source& source, const VerifyOptions& options,
                   const Progress& progress, const Complaint& complain, VerifyReport& report);

}  // namespace packfs

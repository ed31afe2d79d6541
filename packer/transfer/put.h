#pragma once

#include <span>

#include "packer/engine/writable_volume.h"

namespace packfs {

// Writing files that a program has in memory, by the way of an import.

struct FileToPut {
  // Clean, and not the root. One that ends in a slash is a directory, which may exist.
  std::string_view path;
  std::string_view bytes;
  Time mtime;
};

struct PutOptions {
  uint32_t uid = 0;
  uint32_t gid = 0;
  bool replaces = true;
  PACKFS_FIELDS(uid, gid, replaces)
};

// Makes the directories that they need. Of a repeated path the last wins. Each file is in the tree
// whole or not at all. A path that no tree can have fails before anything is written; after any
// other failure, some of the files may be there. The code of an error is that of open(2).
Status put_files(WritableVolume& volume, std::span<const FileToPut> files,
                 const PutOptions& options, const Progress& progress);

}  // namespace packfs

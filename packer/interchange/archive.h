#pragma once

#include <functional>
#include <memory>

#include "packer/interchange/item.h"

namespace packfs {

class StoredFile;
class StoredFolder;

struct ArchiveOptions {
  // An archive fails with EFBIG once it has given 256 MiB plus this many times the bytes read from
  // it. Each item counts as 512 bytes, holes as nothing. 0 means no limit.
  uint64_t max_expansion = 500;
  // The charset, as iconv calls it, of the names in a tar and of those in a zip that it does not
  // mark as UTF-8. If empty, their bytes are kept.
  std::string names_from;
  // Whether a zip or a 7z that comes through a pipe may be copied to a temporary file.
  bool may_use_disk = true;
  // Fails for a folder in which only some files named part-* are SequenceFiles.
  bool refuses_mixed_parts = false;
  // Asked now and then while a pipe gives nothing. If so, reading fails with ECANCELED.
  std::function<bool()> interrupted;
};

// Reads a tar, a zip, a 7z, a HAR, a SequenceFile or a folder of them, recognised by content. Null
// for a directory that is none of these. What a format does not record is taken from the archive's
// own file (mtime) or is the caller's (owner), with usual modes (docs/import-and-export.md).
// Archives are untrusted: a name that leads outside is an item with a problem, and memory is
// bounded whatever they claim.
Result<std::unique_ptr<Source>> open_archive(const std::string& path,
                                             const ArchiveOptions& options);
// The same for a descriptor that stays the caller's and may be a pipe. `name` is for messages.
Result<std::unique_ptr<Source>> open_archive(int descriptor, const std::string& name,
                                             const ArchiveOptions& options);

// An archive that does not lie on this machine: a file or a folder, and the other is null.
struct StoredArchive {
  std::string name;  // for messages
  Time mtime;
  std::shared_ptr<StoredFile> file;
  std::shared_ptr<StoredFolder> folder;
};
// As above, but it refuses a zip and a 7z.
Result<std::unique_ptr<Source>> open_archive(const StoredArchive& archive,
                                             const ArchiveOptions& options);

}  // namespace packfs

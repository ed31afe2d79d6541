#pragma once

#include "packer/engine/writable_volume.h"
#include "packer/interchange/item.h"

namespace packfs {

// What happens to a name that the tree has already, with another file.
enum class Existing : uint8_t {
  kReplace,
  kNewer,
  kSkip,
  kFail,
  kReplaceFiles,  // and fail for a directory, even an empty one
};

// What proves that a file which the tree has is unchanged.
enum class Proof : uint8_t {
  kSizeAndTime,
  kFirstBytesToo,
  kAllBytes,  // one too large to hold is packed again
  kNone,
};

struct ImportOptions {
  std::string into;
  Existing existing = Existing::kReplace;
  bool archive = false;
  Proof proof = Proof::kFirstBytesToo;
  // Leaves the times of directories that exist, as a source that is being emptied spoils its own.
  bool keep_directory_times = false;
  // Reads each new file back once it is committed, against the checksums of the source's bytes.
  bool read_back = false;
  unsigned threads = 1;
  // Other processes pack other shares of the source, and yet another places them all. So the last
  // of a repeated name cannot win, and every directory arrives, so that it keeps its time.
  bool shared = false;
  // A directory that is in a file's way may be emptied before the file is placed.
  bool empties_directories = false;
};

// Directories count in `directories`, `deleted_directories` and `failed` alone.
struct ImportReport {
  uint64_t created = 0;
  uint64_t replaced = 0;
  uint64_t updated = 0;  // in their attributes only
  uint64_t unchanged = 0;
  uint64_t skipped = 0;
  uint64_t failed = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;
  uint64_t deleted = 0;
  uint64_t deleted_directories = 0;

  void add(const ImportReport& other);
};

// Told of an item that failed, by its path in the source. Its own failure ends the work.
using Complaint = std::function<Status(const std::string& path, const std::string& cause)>;

// What `so_far` will have grown to at the end of the source; 0 if that is unknown.
inline uint64_t expected_total(const Source& source, uint64_t so_far) {
  const Source::Position at = source.position();
  return static_cast<uint64_t>(static_cast<double>(so_far) * static_cast<double>(at.total) /
                               static_cast<double>(at.done + 1));
}

struct Batch;
struct Placed;
class InodeSet;

// Where an import's packed files go, a container's worth at a time.
struct BatchReceiver {
  // Runs before each batch, on the caller's thread, and may wait.
  std::function<Status(const Progress&)> prepare;
  // Runs on another thread, for one batch at a time, with the arguments of `place`.
  std::function<Status(Batch, InodeSet& taken, Placed&, const Progress&)> receive;
};

// Packs what the tree of `volume` lacks of a source into containers in its store.
Status pack_source(Volume& volume, Source& source, const ImportOptions& options,
                   const BatchReceiver& receiver, const Progress& progress,
                   const Complaint& complain, ImportReport& report);

// Packs a source straight into containers, and commits them one by one beside other writers.
// A file is in the tree whole or not at all. After an interruption or a failure of the source, what
// was read so far is committed, and `report` says so; a later call passes over that.
Status import_tree(WritableVolume& volume, Source& source, const ImportOptions& options,
                   const Progress& progress, const Complaint& complain, ImportReport& report);

}  // namespace packfs

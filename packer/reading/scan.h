#pragma once

#include "base/work_ahead.h"
#include "packer/reading/scan_plan.h"

namespace packfs {

// Whole files. Their paths lie end to end, each followed by a NUL, and so do their bytes.
struct ScannedFiles {
  struct File {
    size_t path_start = 0;
    size_t start = 0;
    size_t size = 0;
    Time mtime;
  };

  std::vector<File> files;
  std::string paths, bytes;
};

// One pass over the files of a tree, in stored order or shuffled. A shuffle is of frames, and then
// of the files within a window of many, so either way each frame is fetched once. Threads of its
// own read ahead. Not thread-safe.
class Scan {
 public:
  // `tree` must outlive it.
  static Result<std::unique_ptr<Scan>> start(const FixedTree& tree, ScanOptions options);

  // None at the end. A failure repeats for ever, and names the file.
  Result<ScannedFiles> next();

 private:
  Scan(const FixedTree& tree, ScanOptions options);

  void start_reading();
  Result<ScannedFiles> read(std::span<const FileRun> runs) const;
  Status fill_window();
  Result<ScannedFiles> take_from_window();

  const FixedTree& tree_;
  const ScanOptions options_;
  ScannedContainers containers_;
  ScanPlan plan_;
  std::vector<std::span<const FileRun>> jobs_;
  std::optional<Error> failure_;

  uint64_t weight_left_ = 0;
  size_t jobs_taken_ = 0;
  std::mt19937_64 random_;
  std::vector<ScannedFiles> window_;
  std::vector<std::pair<uint32_t, uint32_t>> order_;  // places in the window; the next is last

  std::optional<WorkAhead<ScannedFiles>> work_;  // last, as its threads use the rest
};

}  // namespace packfs

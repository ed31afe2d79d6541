#pragma once

#include <array>

#include "packer/fetching/remote_source.h"
#include "packer/interchange/directory_source.h"
#include "packer/transfer/import.h"

namespace packfs {

// What a tree of files is like, or would be if it were unpacked. A hard-linked file's bytes count
// once.
struct Analysis {
  struct Tally {
    uint64_t files = 0;
    uint64_t bytes = 0;
  };
  struct Folder {
    std::string path;
    Tally small;  // directly in it
  };
  struct Table {
    std::string path;  // what holds the partitions
    uint64_t partitions = 0;
    uint64_t bytes = 0;
  };

  // Bucket 0 has the empty files, and bucket N those of up to bucket_limit(N) bytes.
  static constexpr size_t kBuckets = 12;
  static uint64_t bucket_limit(size_t bucket);

  Tally all, small;
  std::array<Tally, kBuckets> histogram;
  uint64_t directories = 0;
  uint64_t others = 0;  // links and special files
  uint64_t unreadable = 0;
  uint64_t disk_bytes = 0;    // of a local directory
  uint64_t wasted_bytes = 0;  // in blocks that are not full, and in directories
  uint64_t namenode_bytes = 0;
  std::vector<Folder> worst_folders;  // most small files first
  std::vector<Table> too_fine;        // whose partitions hold less than a block on average

  // What a store with default settings would make of it, from a sample.
  uint64_t sampled_bytes = 0;
  uint64_t stored_bytes = 0;
  uint64_t archived_bytes = 0;  // with --archive
  uint64_t containers = 0;
  uint64_t store_objects = 0;  // at a URL, with the containers
  uint64_t store_namenode_bytes = 0;
};

// Changes nothing. A file is small if it has less than `small_bytes`.
Result<Analysis> analyze(const std::string& directory, WalkOptions options, uint64_t small_bytes,
                         const Progress& progress, const Complaint& complain);
// The same for loose files at a URL. `source` is on `fetcher`, and should fetch nothing ahead.
Result<Analysis> analyze_remote(RemoteSource& source, Fetcher& fetcher, uint64_t small_bytes,
                                const Progress& progress, const Complaint& complain);
// The same for the files in an archive, all of which it reads.
Result<Analysis> analyze_archive(Source& source, uint64_t small_bytes, const Progress& progress,
                                 const Complaint& complain);

}  // namespace packfs

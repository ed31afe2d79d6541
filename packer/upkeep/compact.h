#pragma once

#include "packer/upkeep/repack.h"

namespace packfs {

struct CompactOptions {
  std::string path;  // a directory; "" for the whole store
  bool full = false;
  bool archive = false;
  unsigned threads = 1;
};

struct CompactPlan {
  std::vector<RepackJob> jobs;
  std::vector<Ino> files_to_fold;
};

// What compact would do first, as of the last commit. Changes nothing.
Result<CompactPlan> plan_compaction(Volume& volume, const CompactOptions& options);

// Seals, then repacks until nothing more is gained.
Result<RepackReport> compact(WritableVolume& volume, const CompactOptions& options,
                             const Progress& progress);

// Runs the jobs that `plan` gives for the containers, again and again while that gains something.
// The caller holds the maintenance lock.
using Planner = std::function<Result<std::vector<RepackJob>>(std::span<const Container>)>;
Status repack_until_done(const RepackContext& context, const Planner& plan);

// The present, with room for as much as the disk can take.
Situation situation_of(Volume& volume);

}  // namespace packfs

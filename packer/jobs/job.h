#pragma once

// A job is an import that many machines share (docs/cluster.md). The store's writer begins it and
// commits it. In between, tasks write objects straight to the store, and a marker there keeps those
// from being taken for leftovers. A marker that is gone never comes back.

#include "packer/format/job_names.h"
#include "packer/transfer/import.h"

namespace packfs {

// What the marker holds.
struct JobPlan {
  int64_t begun_seconds = 0;
  std::string into;
  Existing existing = Existing::kReplace;
  bool archive = false;
  bool keep_going = false;  // otherwise a file that fails makes the job fail

  PACKFS_FIELDS(begun_seconds, into, existing, archive, keep_going)

  ImportOptions import_options() const {
    return {.into = into, .existing = existing, .archive = archive, .shared = true};
  }
};

struct RunningJob {
  JobId id = 0;
  Time last_heard;  // when it began, or a task last handed something in
};

// A job that has been silent for this long is taken to have lost its driver.
inline constexpr int64_t kSilentJobSeconds = kDay;

// Where every machine sees the store's objects, which for a remote store is not its writer's disk.
ObjectStore& common_store(Volume& volume);

// Fails with ESRCH unless it is running.
Result<JobPlan> read_job(Volume& volume, JobId job);
Result<std::vector<RunningJob>> list_jobs(Volume& volume);

// For the rest, the caller holds the maintenance lock.

Result<JobId> begin_job(WritableVolume& volume, JobPlan plan, const Progress& progress);
// From now on it cannot be committed, and what it wrote may go.
Status end_job(WritableVolume& volume, JobId job);
// Ends the silent jobs, and deletes all that jobs have written and that neither a running one nor
// a commit needs. Returns the jobs that are still running.
Result<std::vector<RunningJob>> sweep_jobs(WritableVolume& volume);

}  // namespace packfs

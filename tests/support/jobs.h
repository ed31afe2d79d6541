#pragma once

#include "packer/jobs/job_commit.h"
#include "packer/jobs/task.h"
#include "packer/replication/open.h"
#include "tests/support/files_source.h"

namespace packfs {

inline Result<Receipt> run_task_on(TestStore& store, JobId job, const Files& files) {
  VolumeOptions options = store.options();
  options.committed_only = true;
  FilesSource source(files);
  return run_task(*TRY(open_reader(TestStore::kPath, options)), job, source, Proof::kNone, 1,
                  no_progress);
}

// As the command does, it sweeps whatever the outcome.
inline Result<ImportReport> commit_and_sweep(TestStore& store, JobId job,
                                             const std::vector<Receipt>& receipts) {
  auto report =
      commit_job(*store.volume, job, receipts, no_progress, [](auto&, auto&) { return Status(); });
  TRY(sweep_jobs(*store.volume));
  return report;
}

inline Result<ImportReport> run_job(TestStore& store, const std::vector<Files>& shares,
                                    const JobPlan& plan = {}) {
  const JobId job = TRY(begin_job(*store.volume, plan, no_progress));
  std::vector<Receipt> receipts;
  for (const Files& share : shares) receipts.push_back(TRY(run_task_on(store, job, share)));
  return commit_and_sweep(store, job, receipts);
}

}  // namespace packfs

#pragma once

// The names of what a job on a cluster writes to a store (docs/store-format.md).

#include <optional>
#include <string>

#include "index/tree/commit_records.h"

namespace packfs {

using JobId = uint64_t;  // random

inline const std::string kJobFolder = "jobs";

// The object that exists for as long as the job runs.
std::string job_marker_name(JobId job);
// A new name for something that one of its tasks hands in at that time.
std::string new_parcel_name(JobId job, int64_t seconds);

struct JobObject {
  JobId job = 0;
  bool is_marker = false;
  int64_t seconds = 0;  // of a parcel
};
// Takes what an unfinished upload is called too.
std::optional<JobObject> parse_job_object(std::string_view name_in_folder);

// Tasks cannot ask the writer for the ids of their containers and leaf objects. So each counts up
// from a random one, far above the writer's counter, that bears the low bits of its job's id.
ContainerId random_first_container(JobId job);
bool is_from_a_job(ContainerId id);
bool may_belong_to(JobId job, ContainerId id);
// What the writer's counter must have reached if there is an object with this id.
ContainerId counter_after(ContainerId id);

}  // namespace packfs

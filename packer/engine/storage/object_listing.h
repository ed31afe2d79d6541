#pragma once

#include <set>

#include "packer/format/container_format.h"
#include "packer/format/job_names.h"
#include "packer/objects/object_store.h"

namespace packfs {

struct ListedObject {
  container_format::Name name;
  uint64_t bytes = 0;
};

// The containers and leaf objects that a store has, whether or not a commit does.
Result<std::vector<ListedObject>> list_objects(ObjectStore& store);

// The jobs whose tasks may be writing to a store. What is theirs is no leftover. Only the store's
// writer begins a job, so for the writer this misses none.
struct RunningJobs {
  std::set<JobId> ids;

  static Result<RunningJobs> in(ObjectStore& store);
  bool own(ContainerId id) const;
};

// The id of the container or leaf object that an upload of this name would make; 0 for none.
ContainerId id_of_upload(std::string_view name_in_folder);
// Removes what crashes left of uploads of those. None may be under way, but for those of `jobs`.
Status remove_unfinished_objects(ObjectStore& store, const RunningJobs& jobs);

}  // namespace packfs

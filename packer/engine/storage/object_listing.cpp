#include "packer/engine/storage/object_listing.h"

#include <algorithm>

#include "base/text.h"

namespace packfs {

Result<std::vector<ListedObject>> list_objects(ObjectStore& store) {
  std::vector<ListedObject> objects;
  for (const std::string& folder : container_format::kFolders) {
    for (const DirectoryEntry& object : TRY(store.list(folder))) {
      const auto name = container_format::parse_name(object.name);
      if (name && container_format::object_name(*name).starts_with(folder))
        objects.push_back({*name, object.size});
    }
  }
  return objects;
}

Result<RunningJobs> RunningJobs::in(ObjectStore& store) {
  RunningJobs jobs;
  for (const DirectoryEntry& entry : TRY(store.list(kJobFolder))) {
    if (const auto object = parse_job_object(entry.name); object && object->is_marker)
      jobs.ids.insert(object->job);
  }
  return jobs;
}

bool RunningJobs::own(ContainerId id) const {
  return std::ranges::any_of(ids, [&](JobId job) { return may_belong_to(job, id); });
}

ContainerId id_of_upload(std::string_view name_in_folder) {
  const auto numbers = split(name_in_folder.substr(0, name_in_folder.find('.')), '-');
  return numbers.size() == 2 ? parse_number(numbers[1]).value_or(0) : 0;
}

Status remove_unfinished_objects(ObjectStore& store, const RunningJobs& jobs) {
  for (const std::string& folder : container_format::kFolders)
    TRY(store.remove_unfinished(folder, [&](auto name) { return !jobs.own(id_of_upload(name)); }));
  return {};
}

}  // namespace packfs

#include "packer/engine/storage/object_listing.h"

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

Status remove_unfinished_objects(ObjectStore& store) {
  for (const std::string& folder : container_format::kFolders) TRY(store.remove_unfinished(folder));
  return {};
}

}  // namespace packfs

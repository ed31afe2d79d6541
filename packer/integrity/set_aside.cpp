#include "packer/integrity/set_aside.h"

#include "packer/engine/storage/store_directory.h"
#include "packer/format/run_format.h"

namespace packfs {

Result<std::string> set_aside(ObjectStore& store, const std::string& name) {
  std::string copy = fmt::format("{}{}", StoreDirectory::kSalvage, name.substr(name.find('/')));
  const auto object = store.open_uncached(name);
  if (object.failed_with(ENOENT)) return copy;
  if (const Status copied = store.copy_in(*TRY(object), copy); !copied.failed_with(EEXIST))
    TRY(copied);
  return copy;
}

Status set_timeline_aside(ObjectStore& store) {
  for (const DirectoryEntry& object : TRY(store.list(run_format::kFolder)))
    TRY(set_aside(store, run_format::kFolder + "/" + object.name));
  return {};
}

}  // namespace packfs

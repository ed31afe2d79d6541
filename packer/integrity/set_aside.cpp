#include "packer/integrity/set_aside.h"

#include "packer/engine/storage/store_directory.h"

namespace packfs {

Result<std::string> set_aside(ObjectStore& store, const std::string& name) {
  std::string copy = fmt::format("{}{}", StoreDirectory::kSalvage, name.substr(name.find('/')));
  const auto object = store.open(name);
  if (object.failed_with(ENOENT)) return copy;
  if (const Status copied = copy_object(*TRY(object), store, copy); !copied.failed_with(EEXIST))
    TRY(copied);
  return copy;
}

}  // namespace packfs

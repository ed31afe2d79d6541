#pragma once

#include "index/tree/path.h"
#include "packer/transfer/put.h"
#include "tools/cli/console.h"

namespace packfs {

// A program's changes to a store, which may be mounted or not.

struct TreeEdit {
  PathSet removed;  // first, each with all that lies below it
  std::vector<FileToPut> files;
  PutOptions options;
};

// Has the store's daemon make the edit, or else takes the store's lock for as long as it lasts.
// Other writers wait for that. On return it is durable, and a remote store has it. With `create`,
// it makes a store where there is none.
Status edit_store(const std::string& target, const TreeEdit& edit, Keyring& keys,
                  bool create = false);

// The daemon's side of that, for a request with this command.
inline constexpr std::string_view kEditRequest = "library edit";
Result<int> serve_edit(WritableVolume& volume, Console& console);

}  // namespace packfs

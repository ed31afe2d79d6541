#pragma once

// Which files of a source will be read, so that no other is fetched ahead. A wrong guess only costs
// time.

#include "packer/fetching/remote_source.h"
#include "packer/transfer/import.h"

namespace packfs {

// By import_tree, with Proof::kSizeAndTime.
WillRead read_by_import(Volume& volume, std::string into, Existing existing);
// By verify_tree.
WillRead read_by_verify(Volume& volume, std::string into);

}  // namespace packfs

#pragma once

#include "packer/engine/writable_volume.h"

namespace packfs {

// Steps of a commit that take these inodes out of every past state and snapshot, as if they had
// never been. Earlier steps have taken their names out of the tree.
Status forget_inodes(BulkEditor& editor, const BulkEditor::Step& step, const std::set<Ino>& inodes,
                     const Progress& progress);

}  // namespace packfs

#pragma once

#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/commit/committed_state.h"
#include "packer/engine/storage/settings.h"

namespace packfs {

struct WrittenLeaves {
  Pins::Pin pin;  // of the new leaf object, if any; hold it until the commit is published
  std::vector<LeafEditor::Slot> fed_slots;
};

// Brings the leaves into step with a finished commit, puts its new plain files into leaves if they
// are enough to be worth it, and makes the leaf object durable.
Result<WrittenLeaves> write_leaves(CommittedState& committed, CommitBuilder& commit,
                                   const Settings& settings);

}  // namespace packfs

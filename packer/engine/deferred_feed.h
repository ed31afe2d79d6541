#pragma once

#include "packer/engine/committer.h"

namespace packfs {

// Works out the events that commits have deferred, while other commits go on, and commits them.
// That lets go of the history that was kept for them. Quick if there are none.
Status complete_feed(CommittedState& committed, Committer& committer, const Progress& progress);

}  // namespace packfs

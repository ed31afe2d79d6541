#pragma once

#include "tests/model/model.h"

namespace packfs::model {

// Applies the feed's events of a commit to the reference's tree before it, as strictly as a
// consumer with mkdir, rename, unlink and rmdir would. Throws unless that gives the tree after it.
void replay_feed(const Model& model, CommitNumber number);

}  // namespace packfs::model

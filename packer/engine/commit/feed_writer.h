#pragma once

#include "packer/engine/commit/commit_builder.h"
#include "packer/engine/storage/settings.h"
#include "packer/format/feed_format.h"

namespace packfs {

// Works out for a commit the events that lead from its base's tree to its own, and counts its
// files. Where they are far more than its changes, as after the rename of a large directory, it
// defers them: it stores the TreeChanges, and both trees are kept until upkeep has put the events
// in their place. Call it before packing, which changes extents without changing files.
Status record_feed(CommitBuilder& commit, const Settings& settings);

// Stores those, and the creations of the commit's new_files. Call it last, with the slots of the
// files that have gone into leaves.
Status store_feed(CommitBuilder& commit, std::span<const LeafEditor::Slot> slots);

// The blocks of events that a commit of `state` has deferred.
Result<std::vector<std::string>> work_out_feed(const State::Pointer& state, CommitNumber commit,
                                               const Progress& progress);

// Visits the events of a commit of `state`, in order.
Status read_events(const State::Pointer& state, CommitNumber commit, const Progress& progress,
                   const std::function<Status(Event)>& visit);

}  // namespace packfs

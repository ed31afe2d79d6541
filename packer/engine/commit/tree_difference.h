#pragma once

// The difference between two trees, as the events of the feed.

#include <functional>

#include "index/table/overlay.h"
#include "packer/format/feed_format.h"

namespace packfs {

// Of the edits that lie on a tree. Call it before packing, which changes extents without changing
// files.
Result<TreeChanges> summarize_changes(const Overlay& edits);

// In the order of their phases, no event finds its path taken or its directory missing.
enum class Phase : uint8_t { kDeleteFiles, kMakeDirectories, kRename, kDeleteDirectories, kWrite };
inline constexpr size_t kPhases = 5;

struct DifferenceListener {
  // Told the events of each phase in order, but the phases mixed. `ino` is what an event is about.
  std::function<Status(Phase phase, Event event, Ino ino)> tell;
  // Told of each path that is looked at. Its failure stops the work.
  std::function<Status(size_t path_bytes)> count;
};

// Works out the events that lead from one tree to the other. It takes as long as there are paths
// that change, which for a renamed directory are all below it. A path over kMaxPathBytes has none.
Status describe_difference(const Table& before, const Table& after, const TreeChanges& changes,
                           const DifferenceListener& listener);

}  // namespace packfs

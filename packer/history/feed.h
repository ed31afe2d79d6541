#pragma once

#include "packer/engine/volume.h"
#include "packer/format/feed_format.h"
#include "packer/history/path_filter.h"

namespace packfs {

struct FeedQuery {
  CommitNumber after = 0;
  CommitNumber until = UINT64_MAX;
  PathFilter filter;
  // Leaves out commits younger than this, and files that have changed again since their commit.
  uint64_t settled_seconds = 0;
  // For a consumer that takes only names: no modification follows a rename in the same commit.
  bool rename_implies_write = false;
  Progress progress = no_progress;
};

using EventVisitor = std::function<Status(const Commit& commit, const Event& event)>;

// Visits the events in order, and returns the last commit that it has covered. A rename across the
// filter's edge is a deletion, or a creation that stands for that commit's writes too. Fails with
// ERANGE if the feed does not reach back.
Result<CommitNumber> read_feed(Volume& volume, const FeedQuery& query, const EventVisitor& visit);

// Visits as created whatever in the last commit's tree was made, changed or moved after
// `query.after`; from commit 0, all of it. It needs no feed, and cannot tell of deletions. Like the
// feed, it passes over paths longer than kMaxPathBytes.
Result<CommitNumber> list_born_since(Volume& volume, const FeedQuery& query,
                                     const EventVisitor& visit);

// Whether `path` exists now, or is named by an event that the feed still has.
Result<bool> is_in_tree_or_feed(Volume& volume, const std::string& path, const Progress& progress);

// A place in one store's feed, as text for a cursor file.
Result<std::string> feed_position(const State& state, CommitNumber commit);
// Fails with EINVAL if the text is none, or not from this store's line of commits.
Result<CommitNumber> parse_feed_position(const State& state, std::string_view text);

}  // namespace packfs

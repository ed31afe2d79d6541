#include "packer/replication/follower.h"

#include <algorithm>

#include "packer/replication/erased_cache.h"

namespace packfs {
namespace {

Result<std::vector<Ino>> changed_inodes(const Timeline::Runs& runs, CommitNumber after) {
  std::vector<Ino> changed;
  for (const auto edits = merge_runs(runs, keys::kTree, keys::kTree); TRY(edits->next());) {
    const keys::TreeKey key = keys::parse_tree(edits->key());
    if (key.part == keys::Part::kInode &&
        (edits->value().empty() || unstamp(edits->value()).born > after))
      changed.push_back(key.ino);
  }
  return changed;
}

// Adds the files that were live in a leaf and are not any more.
Status add_changed_in_leaves(const Timeline::Runs& runs, const State& old,
                             std::vector<Ino>& changed) {
  for (const auto edits = merge_runs(runs, keys::kLeaves, keys::kLeaves); TRY(edits->next());) {
    const auto before = TRY(find_record<LeafRecord>(old, edits->key()));
    const auto after = edits->value().empty()
                           ? std::nullopt
                           : std::optional(TRY(decode<LeafRecord>(edits->value())));
    if (!before || (after && after->fates == before->fates)) continue;
    const auto leaf = TRY(old.leaves().open(*before));
    for (size_t index = 0; index < before->files; ++index) {
      if (before->fate(index) == kLive && (!after || after->fate(index) != kLive))
        changed.push_back((*leaf->files)[index].ino);
    }
  }
  return {};
}

}  // namespace

Result<std::vector<Ino>> Follower::follow(bool even_if_forked) {
  const std::lock_guard lock(mutex_);
  CommittedState& committed = volume_.committed();
  const State::Pointer old = committed.state();
  if (TRY(volume_.backend().refresh())) followed_runs_.clear();
  const auto listed = TRY(Timeline::list(committed.store()));
  if (listed == followed_runs_ && !listed.empty()) return std::vector<Ino>();

  const State::Pointer state = TRY(committed.read_newest());
  const auto same = TRY(find_record<Commit>(*state, commit_key(old->commit())));
  const bool forked =
      state->commit() < old->commit() || (same && same->hash != old->head().commit.hash);
  if (forked && !even_if_forked)
    return fail(EIO, "a take-over has undone commit {}; mount again", old->commit());
  const Timeline::Runs recent = state->timeline().runs_after(old->commit());
  // A checkpoint does not tell what was deleted, and an erasure changes snapshots too.
  const bool erased = TRY(state->get(keys::kErasure)) != old->get(keys::kErasure);
  if (erased && !volume_.url().empty()) TRY(drop_erased_from_cache(volume_.directory(), *state));
  bool all = forked || erased || (!recent.empty() && recent.front()->range().is_checkpoint());
  std::vector<Ino> stale = all ? std::vector{kRootIno} : TRY(changed_inodes(recent, old->commit()));
  // The old leaves may be gone by now.
  all = all || !add_changed_in_leaves(recent, *old, stale);
  committed.move_to(*state);
  volume_.live().move_to(Replayed(committed.state()));
  followed_runs_ = listed;
  if (all) std::ranges::copy(volume_.live().references().all(), back_inserter(stale));
  std::ranges::sort(stale);
  stale.erase(std::unique(stale.begin(), stale.end()), stale.end());
  return stale;
}

}  // namespace packfs

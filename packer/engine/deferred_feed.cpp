#include "packer/engine/deferred_feed.h"

#include "packer/engine/commit/feed_writer.h"

namespace packfs {

Status complete_feed(CommittedState& committed, Committer& committer, const Progress& progress) {
  const State::Pointer state = committed.state();
  return state->scan(keys::kDeferredFeed, [&](std::string_view key, auto) -> Result<bool> {
    const CommitNumber number = keys::number_after(keys::kDeferredFeed, key);
    const std::vector<std::string> blocks = TRY(work_out_feed(state, number, progress));
    TRY(committer.commit(CommitKind::kClean, [&](CommitBuilder& commit) -> Status {
      // It may have been dropped for its age meanwhile.
      if (TRY(commit.base()->get(feed_key(number, 0))) != kDeferredEvents) return {};
      commit.overlay().erase(std::string(key));
      commit.overlay().erase(feed_key(number, 0));
      for (size_t index = 0; index < blocks.size(); ++index)
        commit.overlay().put(feed_key(number, index), blocks[index]);
      return {};
    }));
    return true;
  });
}

}  // namespace packfs

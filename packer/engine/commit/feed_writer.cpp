#include "packer/engine/commit/feed_writer.h"

#include <algorithm>
#include <array>

#include "index/tree/past_table.h"
#include "packer/engine/commit/tree_difference.h"

namespace packfs {

Status record_feed(CommitBuilder& commit, const Settings& settings) {
  Head& head = commit.head();
  const TreeChanges changes = TRY(summarize_changes(commit.overlay()));
  head.commit.files = changes.entries.size();
  if (settings.keep_feed_seconds == 0) {
    head.feed_after = head.commit.number;
    return {};
  }

  // A path counts for more the longer it is. A seal may take on more the larger it may be.
  constexpr uint64_t kBytesPerPath = 512;
  uint64_t allowed =
      4 * (changes.entries.size() + changes.modified.size() + changes.rearrived.size()) +
      settings.seal_bytes / (256 * kKiB);
  std::array<std::vector<Event>, kPhases> phases;
  const Status described = describe_difference(
      *commit.base(), commit.overlay(), changes,
      {[&](Phase phase, Event event, Ino) {
         phases[static_cast<size_t>(phase)].push_back(std::move(event));
         return Status();
       },
       [&](size_t path_bytes) {
         const uint64_t cost = 1 + path_bytes / kBytesPerPath;
         return std::exchange(allowed, allowed - cost) < cost ? fail(E2BIG) : Status();
       }});
  if (described.failed_with(E2BIG)) {
    commit.overlay().put(keys::numbered(keys::kDeferredFeed, head.commit.number), encode(changes));
    commit.overlay().put(feed_key(head.commit.number, 0), std::string(kDeferredEvents));
    return {};
  }
  TRY(described);

  std::ranges::sort(phases[static_cast<size_t>(Phase::kMakeDirectories)], {}, &Event::path);
  std::ranges::sort(phases[static_cast<size_t>(Phase::kDeleteDirectories)], std::greater(),
                    &Event::path);
  head.commit.files = 0;
  EventBlocks blocks;
  for (std::vector<Event>& events : phases) {
    for (Event& event : events) {
      if (event.type != Event::Type::kDirectory) ++head.commit.files;
      TRY(blocks.add(std::move(event)));
    }
  }
  uint64_t index = 0;
  for (std::string& block : TRY(blocks.finish()))
    commit.overlay().put(feed_key(head.commit.number, index++), std::move(block));
  return {};
}

Result<std::vector<std::string>> work_out_feed(const State::Pointer& state, CommitNumber commit,
                                               const Progress& progress) {
  const auto changes =
      TRY(decode<TreeChanges>(TRY(state->get(keys::numbered(keys::kDeferredFeed, commit)))));
  std::array<EventBlocks, kPhases> phases;
  TRY(describe_difference(PastTable(state, commit - 1), PastTable(state, commit), changes,
                          {[&](Phase phase, Event event, Ino) {
                             return phases[static_cast<size_t>(phase)].add(std::move(event));
                           },
                           [&](size_t) { return progress("working out the feed", 0, 0); }}));
  std::vector<std::string> blocks;
  for (EventBlocks& phase : phases) std::ranges::move(TRY(phase.finish()), back_inserter(blocks));
  return blocks;
}

Status read_events(const State::Pointer& state, CommitNumber commit, const Progress& progress,
                   const std::function<Status(Event)>& visit) {
  const auto read_block = [&](std::string_view block) -> Status {
    for (Event& event : TRY(decode_events(block))) {
      TRY(progress({}, 0, 0));
      TRY(visit(std::move(event)));
    }
    return {};
  };
  return state->scan(
      keys::numbered(keys::kFeed, commit), [&](auto, std::string_view block) -> Result<bool> {
        if (block != kDeferredEvents) {
          TRY(read_block(block));
          return true;
        }
        for (const std::string& worked_out : TRY(work_out_feed(state, commit, progress)))
          TRY(read_block(worked_out));
        return false;
      });
}

}  // namespace packfs

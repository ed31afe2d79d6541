#include "packer/engine/commit/feed_writer.h"

#include <algorithm>
#include <array>

#include "index/tree/past_table.h"
#include "index/tree/path.h"
#include "index/tree/path_finder.h"
#include "packer/engine/commit/tree_difference.h"

namespace packfs {

Status record_feed(CommitBuilder& commit, const Settings& settings) {
  Head& head = commit.head();
  TreeChanges changes = TRY(summarize_changes(commit.overlay()));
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
  // A release that reads only format 1 knows no deferred feed, and would clean its trees away.
  // Nor can one step of a commit defer its share.
  if (settings.format < 2 || commit.feed_blocks_of_steps()) allowed = UINT64_MAX;
  std::array<std::vector<std::pair<Event, Ino>>, kPhases> phases;
  const Status described = describe_difference(
      *commit.base(), commit.overlay(), changes,
      {[&](Phase phase, Event event, Ino ino) {
         phases[static_cast<size_t>(phase)].emplace_back(std::move(event), ino);
         return Status();
       },
       [&](size_t path_bytes) {
         const uint64_t cost = 1 + path_bytes / kBytesPerPath;
         return std::exchange(allowed, allowed - cost) < cost ? fail(E2BIG) : Status();
       }});
  CommitBuilder::Feed& feed = commit.feed().emplace(CommitBuilder::Feed{});
  if (described.failed_with(E2BIG)) {
    feed = {std::move(changes), /*deferred=*/true};
    // Now, so that finishing keeps the trees.
    commit.overlay().put(keys::numbered(keys::kDeferredFeed, head.commit.number),
                         encode(feed.changes));
    return {};
  }
  TRY(described);
  const auto path = [](const auto& each) -> const std::string& { return each.first.path; };
  std::ranges::sort(phases[static_cast<size_t>(Phase::kMakeDirectories)], {}, path);
  std::ranges::sort(phases[static_cast<size_t>(Phase::kDeleteDirectories)], std::greater(), path);
  for (auto& events : phases) std::ranges::move(events, back_inserter(feed.events));
  head.commit.files = std::ranges::count_if(
      feed.events, [](const auto& each) { return each.first.type != Event::Type::kDirectory; });
  return {};
}

Status store_feed(CommitBuilder& commit, std::span<const LeafEditor::Slot> slots) {
  if (!commit.feed()) return {};
  CommitBuilder::Feed& feed = *commit.feed();
  const CommitNumber number = commit.head().commit.number;
  if (feed.deferred) {
    for (const auto& [directory, files] : commit.new_files()) {
      for (const LeafFile& file : files) feed.changes.entries.push_back({directory, file.cookie});
    }
    std::ranges::sort(feed.changes.entries);
    commit.overlay().put(keys::numbered(keys::kDeferredFeed, number), encode(feed.changes));
    commit.overlay().put(feed_key(number, 0), std::string(kDeferredEvents));
    return {};
  }
  const auto slot_of = [&](Ino ino) {
    const auto slot = std::ranges::lower_bound(slots, ino, {}, &LeafEditor::Slot::ino);
    return slot != slots.end() && slot->ino == ino ? &*slot : nullptr;
  };
  EventBlocks blocks;
  for (auto& [event, ino] : feed.events) {
    const auto* slot = event.kind == Event::Kind::kCreated ? slot_of(ino) : nullptr;
    TRY(slot ? blocks.add(directory_of(event.path), slot->leaf, slot->index)
             : blocks.add(std::move(event)));
  }
  PathFinder paths(commit.overlay());
  for (const auto& [directory, files] : commit.new_files()) {
    const std::string path = TRY(paths.directory(directory));
    for (const LeafFile& file : files) {
      const auto* slot = slot_of(file.ino);
      TRY(slot ? blocks.add(path, slot->leaf, slot->index)
               : blocks.add({.path = join_path(path, file.name)}));
    }
  }
  std::optional<uint64_t>& earlier = commit.feed_blocks_of_steps();
  uint64_t index = earlier.value_or(0);
  for (std::string& block : TRY(blocks.finish()))
    commit.overlay().put(feed_key(number, index++), std::move(block));
  if (earlier) earlier = index;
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
  const auto read_leaf = [&](const CreatedInLeaf& created) -> Status {
    const auto leaf = TRY(state->leaves().open(created.leaf));
    // Repair has given it up, and its files with it.
    if (!leaf) return {};
    if (created.first + created.count > leaf->files->size())
      return fail(kDamaged, "an event of the feed is malformed");
    for (const LeafFile& file : std::span(*leaf->files).subspan(created.first, created.count))
      TRY(visit({.path = join_path(created.directory, file.name)}));
    return {};
  };
  const auto read_block = [&](std::string_view block) -> Status {
    for (StoredEvent& stored : TRY(decode_events(block))) {
      TRY(progress({}, 0, 0));
      auto* event = std::get_if<Event>(&stored);
      TRY(event ? visit(std::move(*event)) : read_leaf(std::get<CreatedInLeaf>(stored)));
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

#include "packer/integrity/erasure/wiping.h"

#include <thread>

#include "packer/engine/commit/stepwise_commit.h"
#include "packer/replication/erased_cache.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/leaf_upkeep.h"

namespace packfs {
namespace {

// It keeps the numbers by which the maps lead to its leaf.
LeafFile blank_of(const LeafFile& file) {
  return {.ino = file.ino,
          .cookie = file.cookie,
          .content = file.content,
          .name = "-",
          .mode = S_IFREG};
}

// For each leaf that has any: which of its files are gone, and not named by the feed either.
Result<std::map<LeafId, std::vector<bool>>> find_needless_files(const State& state) {
  std::map<LeafId, std::vector<bool>> needless;
  TRY(state.scan(keys::kLeaves, [&](auto, std::string_view value) -> Result<bool> {
    const LeafRecord record = TRY(decode<LeafRecord>(value));
    if (record.count(kGone) == 0) return true;
    for (const Fate fate : record.fates) needless[record.id].push_back(fate == kGone);
    return true;
  }));
  TRY(state.scan(keys::kFeed, [&](auto, std::string_view block) -> Result<bool> {
    if (block == kDeferredEvents) return true;
    for (const StoredEvent& event : TRY(decode_events(block))) {
      const auto* created = std::get_if<CreatedInLeaf>(&event);
      const auto leaf = created != nullptr ? needless.find(created->leaf) : needless.end();
      if (leaf != needless.end() && created->first + created->count <= leaf->second.size()) {
        std::fill_n(leaf->second.begin() + static_cast<ptrdiff_t>(created->first), created->count,
                    false);
      }
    }
    return !needless.empty();
  }));
  return needless;
}

Status blank_gone_files(WritableVolume& volume, const Progress& progress,
                        std::vector<std::string>& unreadable) {
  const auto needless = TRY(find_needless_files(*volume.state()));
  const auto blanked = [&](const Leaf& leaf) {
    LeafFiles files = *leaf.files;
    for (size_t index = 0; index < files.size(); ++index) {
      if (needless.at(leaf.record.id)[index]) files[index] = blank_of(files[index]);
    }
    return files;
  };
  std::vector<LeafId> changing;
  for (const auto& [id, files] : needless) {
    TRY(progress("wiping leaves", 0, 0));
    const auto leaf = volume.state()->leaves().open(id);
    if (leaf.failed_with(kDamaged)) {
      unreadable.push_back(leaf.error().message);
    } else if (TRY(leaf) && blanked(**leaf) != *(*leaf)->files) {
      changing.push_back(id);
    }
  }
  return edit_each_leaf(
      volume.committer(), CommitKind::kClean, changing,
      [&](const State& base, LeafEditor& editor, const LeafRecord& record) -> Status {
        const auto leaf = TRY(base.leaves().open(record));
        return editor.rewrite({record, std::make_shared<LeafFiles>(blanked(*leaf))});
      });
}

Status drop_old_leaves(WritableVolume& volume, const Progress& progress,
                       std::vector<std::string>& unreadable) {
  auto objects = TRY(all_records<Container>(*volume.state(), keys::kLeafObjects));
  std::erase_if(objects,
                [](const Container& each) { return each.live_weight == each.stored_bytes; });
  TRY(move_leaves_out(volume, objects, progress));
  for (const Container& object : objects) {
    if (!TRY(volume.state()->get(container_key(object.id))).empty())
      unreadable.push_back(container_format::object_name(object) + " is damaged");
  }
  return {};
}

Status tidy_until(WritableVolume& volume, const Progress& progress,
                  const std::function<bool()>& done) {
  // A reader may itself be waiting for the maintenance lock.
  constexpr int kMostTries = 1000;
  for (int tries = 0; TRY(volume.tidy(progress)), !done(); ++tries) {
    if (tries == kMostTries) {
      return fail(
          EBUSY,
          "the erasure is unfinished, as other commands still read the old state; the mount "
          "finishes it after them, and 'packfs status' tells when");
    }
    TRY(progress("waiting for readers of the old state", 0, 0));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return {};
}

}  // namespace

Result<std::vector<std::string>> wipe_needless(WritableVolume& volume, const Progress& progress) {
  CommittedState& committed = volume.committed();
  std::vector<std::string> unreadable;
  TRY(blank_gone_files(volume, progress, unreadable));
  TRY(drop_old_leaves(volume, progress, unreadable));
  TRY(write_checkpoint(volume, progress));
  const Timeline timeline = volume.state()->timeline();
  TRY(timeline.remove_covered(committed.store()));
  // Not even a compaction rids LevelDB of a key: its manifest names the first and last of each
  // file.
  committed.distrust_index();
  TRY(committed.content_index().clear());
  TRY(tidy_until(volume, progress,
                 [&] { return committed.index_is_sound() && !committed.pins().has_leftovers(); }));
  TRY(volume.replication().purge(progress));
  for (const Safeguards::Guarded& place : volume.safeguards().places())
    TRY(place.parity->take_stock());
  const StoreDirectory& directory = volume.directory();
  TRY(empty_cache(directory));
  TRY(clear_scratch(directory));
  // Nobody else needs the removal of old segments and scratch files to be durable.
  TRY(directory.disk().sync_directory(directory.log_path()));
  TRY(directory.disk().sync_directory(directory.path()));
  return unreadable;
}

}  // namespace packfs

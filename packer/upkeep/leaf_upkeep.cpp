#include "packer/upkeep/leaf_upkeep.h"

#include <algorithm>

#include "packer/upkeep/compact.h"

namespace packfs {

Status edit_each_leaf(Committer& committer, CommitKind kind, std::span<const LeafId> leaves,
                      const EditLeaf& edit) {
  constexpr size_t kLeavesPerCommit = 8192;
  while (!leaves.empty()) {
    const auto part = leaves.first(std::min(leaves.size(), kLeavesPerCommit));
    leaves = leaves.subspan(part.size());
    TRY(committer.commit(kind, [&](CommitBuilder& commit) {
      commit.leaf_edit() = [&, base = commit.base()](LeafEditor& editor) -> Status {
        for (const LeafId id : part) {
          if (const auto record = TRY(find_record<LeafRecord>(*base, leaf_key(id))))
            TRY(edit(*base, editor, *record));
        }
        return {};
      };
      return Status();
    }));
  }
  return {};
}

Status move_leaves_out(WritableVolume& volume, std::span<const Container> objects,
                       const Progress& progress) {
  const State::Pointer state = volume.state();
  std::set<ContainerId> ids;
  LeafId first = UINT64_MAX;
  LeafId last = 0;
  for (const Container& object : objects) {
    ids.insert(object.id);
    first = std::min(first, object.first_content);
    last = std::max(last, object.last_content);
  }
  std::vector<LeafId> leaves;
  TRY(state->scan(keys::kLeaves, leaf_key(first),
                  [&](auto, std::string_view value) -> Result<bool> {
                    const LeafRecord record = TRY(decode<LeafRecord>(value));
                    TRY(progress("repacking leaves", 0, 0));
                    if (!ids.contains(record.object())) return record.id < last;
                    if (const auto leaf = state->leaves().open(record); !leaf.failed_with(kDamaged))
                      leaves.push_back(TRY(leaf)->record.id);
                    return record.id < last;
                  }));
  return edit_each_leaf(
      volume.committer(), CommitKind::kRepack, leaves,
      [](const State& base, LeafEditor& editor, const LeafRecord& record) -> Status {
        return editor.rewrite(*TRY(base.leaves().open(record)));
      });
}

Status repack_leaves(WritableVolume& volume, bool eager, const Progress& progress) {
  // Leaves are moved while other commits wait, so their objects stay far smaller than containers.
  constexpr uint64_t kLeafBlockBytes = kMiB;
  Settings settings = volume.settings();
  settings.block_bytes = std::min(settings.block_bytes, kLeafBlockBytes);
  settings.archive_age_seconds = 0;
  Situation situation = situation_of(volume);
  situation.eager = eager;
  const auto objects = TRY(all_records<Container>(*volume.state(), keys::kLeafObjects));
  // All at once, as finding an object's leaves takes a scan.
  std::vector<Container> inputs;
  for (const RepackJob& job : plan_repack(objects, settings, situation))
    std::ranges::copy(job.inputs, back_inserter(inputs));
  return move_leaves_out(volume, inputs, progress);
}

Status drop_empty_leaves(Volume& volume, Committer& committer) {
  const State::Pointer state = volume.state();
  std::vector<LeafId> empty;
  TRY(state->scan(keys::kLeaves, [&](auto, std::string_view value) -> Result<bool> {
    const LeafRecord record = TRY(decode<LeafRecord>(value));
    if (record.kept() == 0 && record.fed <= state->head().feed_after) empty.push_back(record.id);
    return true;
  }));
  return edit_each_leaf(committer, CommitKind::kClean, empty,
                        [](const State&, LeafEditor& editor, const LeafRecord& record) {
                          editor.review(record);
                          return Status();
                        });
}

}  // namespace packfs

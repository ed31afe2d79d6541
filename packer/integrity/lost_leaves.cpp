#include "packer/integrity/lost_leaves.h"

#include <algorithm>

#include "index/tree/path_finder.h"
#include "packer/engine/leaves/name_table.h"
#include "packer/engine/leaves/number_map.h"

namespace packfs {
namespace {

Status add_fingerprints(const State& state, std::map<LeafId, LostLeaf>& leaves) {
  std::set<Ino> directories;
  for (const auto& [id, leaf] : leaves) directories.insert(leaf.record.directory);
  for (const Ino directory : directories) {
    TRY(scan_names(state, directory, [&](NameSlot slot) {
      if (const auto leaf = leaves.find(slot.leaf); leaf != leaves.end())
        leaf->second.fingerprints.push_back(slot.fingerprint);
    }));
  }
  return {};
}

Status add_content_ranges(const State& state, std::map<LeafId, LostLeaf>& leaves) {
  return state.scan(keys::kContentLeaves, [&](std::string_view key, auto value) -> Result<bool> {
    ContentId id = keys::number_after(keys::kContentLeaves, key) * kNumbersInRow;
    for (const LeafId each : TRY(decode_number_row(value))) {
      if (const auto leaf = leaves.find(each); leaf != leaves.end()) {
        leaf->second.first_content = std::min(leaf->second.first_content, id);
        leaf->second.last_content = id;
      }
      ++id;
    }
    return true;
  });
}

}  // namespace

Result<LostLeaves> find_lost_leaves(const State& state, const Progress& progress) {
  std::map<ContainerId, Unaccounted> left;
  for (const Container& each : TRY(all_records<Container>(state, keys::kContainers)))
    left[each.id] = {each, each.live_weight, each.history_weight};
  const auto account = [&](const Content& content) {
    Unaccounted& container = left[content.container];
    uint64_t& weight = content.references > 0 ? container.live_weight : container.history_weight;
    weight -= std::min(weight, content.weight());
  };
  // One pass, so that each leaf is either counted or lost, even if it is readable only at times.
  std::map<LeafId, LostLeaf> leaves;
  TRY(state.scan(keys::kLeaves, [&](auto, std::string_view value) -> Result<bool> {
    TRY(progress("reading leaves", 0, 0));
    const LeafRecord record = TRY(decode<LeafRecord>(value));
    const auto opened = state.leaves().open(record);
    if (opened.failed_with(kDamaged)) {
      leaves[record.id].record = record;
      return true;
    }
    const auto leaf = TRY(opened);
    for (size_t index = 0; index < record.files; ++index) {
      if (record.fate(index) != kGone) account(leaf->rows(index).content());
    }
    return true;
  }));
  LostLeaves lost;
  if (leaves.empty()) return lost;
  TRY(state.rows().scan(keys::kContents, [&](auto, std::string_view value) -> Result<bool> {
    TRY(progress("reading leaves", 0, 0));
    account(TRY(decode<Content>(value)));
    return true;
  }));
  TRY(add_fingerprints(state, leaves));
  TRY(add_content_ranges(state, leaves));
  for (auto& [id, leaf] : leaves) lost.leaves.push_back(std::move(leaf));
  for (auto& [id, each] : left) {
    if (each.weight() > 0) lost.containers.push_back(std::move(each));
  }
  std::ranges::sort(lost.containers, std::greater(), [](const Unaccounted& each) {
    return std::pair(each.container.generation, each.container.id);
  });
  return lost;
}

std::string directory_in_report(const State& state, Ino directory) {
  if (directory == kRootIno) return ".";
  return PathFinder(state).directory(directory).value_or(fmt::format("(directory {})", directory));
}

}  // namespace packfs

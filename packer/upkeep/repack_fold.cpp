#include <algorithm>

#include "packer/upkeep/repack.h"

namespace packfs {

Result<std::vector<Extent>> ranges_to_fold(const Table& state, const Inode& inode,
                                           const Settings& settings) {
  const uint64_t part_bytes = part_bytes_for(settings.block_bytes);
  std::map<ContentId, uint64_t> content_bytes;
  std::vector<Extent> runs;  // of poor extents, end to end; `skip` counts them
  std::vector<bool> has_dead;
  uint64_t used = 0;
  uint64_t stored = 0;
  for (const Extent& extent : TRY(Tree(state).extents(inode))) {
    if (!extent.sealed()) continue;
    const auto [known, added] = content_bytes.try_emplace(extent.content);
    if (added) stored += known->second = TRY(load_content(state, extent.content)).size;
    used += extent.length;
    const bool partial = extent.length < known->second;
    if (!partial && 2 * extent.length >= part_bytes) continue;
    if (runs.empty() || runs.back().end() != extent.offset) {
      runs.push_back({.offset = extent.offset});
      has_dead.push_back(false);
    }
    runs.back().length += extent.length;
    ++runs.back().skip;
    if (partial) has_dead.back() = true;
  }

  std::vector<Extent> ranges;
  uint64_t replaced = 0;
  for (size_t index = 0; index < runs.size(); ++index) {
    const Extent& run = runs[index];
    if (run.skip == 1 && !has_dead[index]) continue;
    replaced += run.skip;
    for (uint64_t at = run.offset; at < run.end(); at += part_bytes) {
      ranges.push_back({at, std::min(part_bytes, run.end() - at)});
    }
  }
  const bool too_many = replaced >= ranges.size() + settings.fold_extents;
  const bool too_dead = 100 * (stored - std::min(stored, used)) >= settings.dead_percent * stored;
  if (!too_many && !too_dead) ranges.clear();
  return ranges;
}

Status fold_files(const RepackContext& context, std::span<const Ino> files) {
  if (files.empty()) return {};
  return context.repack(false, context.volume.now().seconds, [&](Repacker& repacker) -> Status {
    TRY(repacker.load_snapshots());
    for (const Ino ino : files) {
      const auto inode = TRY(repacker.tree().find_inode(ino));
      if (!inode || inode->links == 0 || !repacker.may_fold(ino)) continue;
      const auto ranges = TRY(ranges_to_fold(repacker.state(), *inode, repacker.settings()));
      if (ranges.empty()) continue;
      const std::string path = TRY(member_path(repacker.paths(), *inode));
      const std::vector<Extent> extents = TRY(repacker.tree().extents(*inode));
      for (const Extent& range : ranges) {
        repacker.expect(directory_of(path), range.length);
        TRY(repacker.fold_range(path, *inode, extents, range.offset, range.end()));
      }
    }
    return repacker.finish({});
  });
}

}  // namespace packfs

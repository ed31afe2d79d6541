#include "packer/upkeep/compact.h"

#include <algorithm>

#include "packer/engine/deferred_feed.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/leaf_upkeep.h"

namespace packfs {
namespace {

struct Survey {
  std::vector<Container> containers;  // that hold something of the folder
  std::vector<Ino> files_to_fold;
};

Result<Survey> survey(Volume& volume, const std::string& path) {
  const State::Pointer state = volume.state();
  const Tree tree(*state);
  const Inode top = TRY(tree.resolve(path));
  if (!top.is_directory()) return fail(ENOTDIR, "'{}' is not a directory", printable(path));
  const Settings settings = volume.settings();
  Survey found{TRY(all_records<Container>(*state, keys::kContainers))};
  std::set<ContainerId> used;
  TRY(tree.walk(top.ino, path, [&](auto&, Link link, const Inode& inode) -> Result<bool> {
    if (inode.tail_extents > 0 && link == inode.link &&
        !TRY(ranges_to_fold(*state, inode, settings)).empty()) {
      found.files_to_fold.push_back(inode.ino);
    }
    if (path.empty()) return true;
    std::vector<Extent> extents = TRY(tree.extents(inode));
    extents.push_back(inode.head);
    for (const Extent& extent : extents) {
      if (extent.sealed()) used.insert(TRY(load_content(*state, extent.content)).container);
    }
    return true;
  }));
  if (!path.empty()) std::erase_if(found.containers, [&](auto& c) { return !used.contains(c.id); });
  return found;
}

std::vector<RepackJob> plan_eagerly(Volume& volume, std::span<const Container> containers,
                                    bool archive) {
  Situation situation = situation_of(volume);
  situation.eager = true;
  situation.archive_all = archive;
  return plan_repack(containers, volume.settings(), situation);
}

Status compact_fully(const RepackContext& context, const CompactOptions& options,
                     const RepackJob& whole) {
  WritableVolume& volume = context.volume;
  // The old containers go only at the end.
  if (const uint64_t room = situation_of(volume).room_bytes; whole.needed_bytes() > room) {
    return fail(ENOSPC,
                "a full compaction needs about {} of free space and there is {}; compact one "
                "folder at a time, or without --full",
                format_size(whole.needed_bytes()), format_size(room));
  }
  TRY(rewrite_tree(context, options.path, options.archive));

  // What is left in the old containers is other folders', or has no name. It stays apart from the
  // tree's, so that cleaning frees it without a rewrite.
  std::set<ContainerId> old;
  for (const Container& input : whole.inputs) old.insert(input.id);
  // Nothing else would tell that links have lost their use.
  for (const Container& input : whole.inputs) {
    const auto left = TRY(find_record<Container>(*volume.state(), container_key(input.id)));
    if (options.path.empty() && left && left->shared().link_weight > 0)
      TRY(move_contents_out(context, *left));
  }
  return repack_until_done(context, [&](std::span<const Container> containers) {
    std::vector<Container> left;
    std::ranges::copy_if(containers, back_inserter(left),
                         [&](auto& c) { return old.contains(c.id); });
    Settings settings = volume.settings();
    if (options.path.empty()) settings.dead_percent = 0;
    Situation situation = situation_of(volume);
    situation.eager = true;
    return plan_repack(left, settings, situation);
  });
}

}  // namespace

Situation situation_of(Volume& volume) {
  const auto space = volume.space().available(volume.live().unsealed().bytes);
  return {.commit = volume.state()->commit(),
          .now_seconds = volume.now().seconds,
          .room_bytes = (space ? space->free_bytes : 0) + volume.settings().block_bytes};
}

Status repack_until_done(const RepackContext& context, const Planner& plan) {
  // Each round moves data up a tier, so few are ever needed; the bound is for coarse members that
  // no split fills evenly.
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds; ++round) {
    auto containers = TRY(all_records<Container>(*context.volume.state(), keys::kContainers));
    std::erase_if(containers,
                  [&](auto& c) { return context.report.damaged_containers.contains(c.id); });
    bool gained = false;
    for (const RepackJob& job : TRY(plan(containers))) {
      const uint64_t before = context.report.written_containers;
      TRY(run_job(context, job));
      gained = gained || job.reason != RepackJob::Reason::kSmall ||
               context.report.written_containers - before < job.inputs.size();
    }
    if (!gained) break;
  }
  return {};
}

Result<CompactPlan> plan_compaction(Volume& volume, const CompactOptions& options) {
  Survey found = TRY(survey(volume, options.path));
  if (options.full) {
    return CompactPlan{{{RepackJob::Reason::kFull, std::move(found.containers), options.archive}}};
  }
  return CompactPlan{plan_eagerly(volume, found.containers, options.archive),
                     std::move(found.files_to_fold)};
}

Result<RepackReport> compact(WritableVolume& volume, const CompactOptions& options,
                             const Progress& progress) {
  const auto lock = TRY(volume.maintainer().take(progress));
  TRY(volume.committer().seal());
  TRY(complete_feed(volume.committed(), volume.committer(), progress));
  RepackReport report;
  const RepackContext context{volume, progress, report, options.threads};
  const CompactPlan plan = TRY(plan_compaction(volume, options));
  if (options.full) {
    TRY(compact_fully(context, options, plan.jobs.front()));
  } else {
    TRY(fold_files(context, plan.files_to_fold));
    TRY(repack_until_done(context, [&](auto all) -> Result<std::vector<RepackJob>> {
      if (options.path.empty()) return plan_eagerly(volume, all, options.archive);
      auto touched = TRY(survey(volume, options.path)).containers;
      std::erase_if(touched, [&](auto& c) { return report.damaged_containers.contains(c.id); });
      return plan_eagerly(volume, touched, options.archive);
    }));
  }
  TRY(fold_into_leaves(volume, {.thorough = options.full}, progress));
  TRY(repack_leaves(volume, /*eager=*/true, progress));
  TRY(options.full ? write_checkpoint(volume, progress) : merge_timeline(volume, progress));
  return report;
}

}  // namespace packfs

#include "packer/integrity/leaf_repair.h"

#include <algorithm>

#include "index/tree/past_table.h"
#include "index/tree/tree_editor.h"
#include "packer/integrity/member_matching.h"
#include "packer/integrity/set_aside.h"
#include "packer/upkeep/leaf_upkeep.h"

namespace packfs {
namespace {

// What has become of the lost leaves of one directory, in files.
struct Outcome {
  uint64_t back = 0;
  uint64_t missing = 0;
  uint64_t doubtful = 0;  // may have been renamed or changed since they were packed
  uint64_t old_versions = 0;
  uint64_t perhaps_deleted = 0;
};

class LeafRebuilder {
 public:
  LeafRebuilder(WritableVolume& volume, LostLeaves lost, RepairReport& report)
      : volume_(volume), lost_(std::move(lost)), report_(report) {}

  Status run(const Progress& progress) {
    ObjectStore& store = volume_.committed().store();
    matches_ = TRY(match_members(volume_.state(), store, lost_, progress));
    const std::map<Ino, Outcome> outcomes = count();
    const bool doubts = std::ranges::any_of(
        outcomes, [](const auto& each) { return each.second.doubtful + each.second.missing > 0; });
    for (const Unaccounted& each : lost_.containers) {
      if (!doubts && matches_.weights[each.container.id] == each.weight()) continue;
      TRY(progress("setting containers aside", 0, 0));
      report_.actions.push_back(
          "the bytes of lost files may be in " +
          TRY(set_aside(store, container_format::object_name(each.container))));
    }
    TRY(volume_.bulk_editor().commit(
        CommitKind::kRepair, [&](Overlay& tree, Time time) { return edit_tree(tree, time); },
        [&](CommitBuilder& commit) { return replace_leaves(commit); }));
    return tell(outcomes);
  }

 private:
  // If not, an older member may have been taken for one that could not be read.
  bool adds_up(const LostLeaf& leaf) const {
    return std::ranges::none_of(lost_.containers, [&](const Unaccounted& each) {
      return leaf.may_have_files_in(each.container) &&
             matches_.weights.at(each.container.id) < each.live_weight;
    });
  }

  std::map<Ino, Outcome> count() const {
    std::map<Ino, Outcome> outcomes;
    for (size_t index = 0; index < lost_.leaves.size(); ++index) {
      const LeafRecord& record = lost_.leaves[index].record;
      const MatchedLeaf& found = matches_.leaves[index];
      const uint64_t back = found.files.size();
      const uint64_t live = record.count(kLive);
      Outcome& outcome = outcomes[record.directory];
      outcome.back += back;
      outcome.missing += live - std::min(live, back);
      // Only a leaf that the feed refers to is known to have been made along with its members.
      if (found.guessed || record.fed == 0 || !adds_up(lost_.leaves[index]))
        outcome.doubtful += back;
      outcome.old_versions += record.in_history();
      outcome.perhaps_deleted +=
          std::min(back, record.in_history() - std::min(record.in_history(), found.replaced));
    }
    return outcomes;
  }

  // Numbers the new files, and counts them in place of the lost ones.
  Status edit_tree(Overlay& overlay, Time time) {
    TreeEditor tree(overlay);
    Totals totals = TRY(tree.totals());
    for (const Unaccounted& each : lost_.containers) totals.logical_bytes -= each.live_weight;
    for (size_t index = 0; index < lost_.leaves.size(); ++index) {
      const LeafRecord& record = lost_.leaves[index].record;
      if (TRY(overlay.get(leaf_key(record.id))) != encode(record))
        return fail(EAGAIN, "leaf {} has changed meanwhile; run repair again", record.id);
      const uint64_t live = record.count(kLive);
      if (live == 0) continue;
      LeafFiles& files = matches_.leaves[index].files;
      std::ranges::sort(files, {},
                        [](auto& file) { return std::pair(file.container, file.offset); });
      for (LeafFile& file : files) {
        file.ino = file.cookie = totals.next_id++;
        file.content = volume_.committed().new_content_id();
        file.ctime = time;
        file.arrived_seconds = time.seconds;
        totals.logical_bytes += file.size;
      }
      // The weights that were taken off include a header for each file.
      totals.logical_bytes += live * Content{}.weight();
      totals.files += files.size() - live;
      Inode directory = TRY(tree.inode(record.directory));
      directory.size += files.size() - live;
      directory.ctime = time;
      tree.save(directory);
    }
    tree.save(totals);
    return {};
  }

  Status replace_leaves(CommitBuilder& commit) const {
    std::map<ContainerId, Container> containers;
    for (const Unaccounted& each : lost_.containers) {
      Container& container = containers[each.container.id] =
          TRY(load_container(commit.overlay(), each.container.id));
      container.live_weight -= each.live_weight;
      container.history_weight -= each.history_weight;
    }
    for (size_t index = 0; index < lost_.leaves.size(); ++index) {
      for (const LeafFile& file : matches_.leaves[index].files) {
        ContentId& last = containers[file.container].last_content;
        last = std::max(last, file.content);
        commit.add(lost_.leaves[index].record.directory, file);
      }
    }
    for (const auto& [id, container] : containers)
      commit.overlay().put(container_key(id), encode(container));
    commit.leaf_edit() = [this](LeafEditor& editor) -> Status {
      for (const LostLeaf& leaf : lost_.leaves) TRY(editor.abandon(leaf.record, leaf.fingerprints));
      return {};
    };
    return {};
  }

  Status tell(const std::map<Ino, Outcome>& outcomes) {
    const State::Pointer state = volume_.state();
    for (const auto& [directory, outcome] : outcomes) {
      const std::string path = directory_in_report(*state, directory);
      if (outcome.back > 0) {
        report_.actions.push_back(fmt::format("brought back {} files in '{}' from the containers",
                                              outcome.back, printable(path)));
      }
      const auto lose = [&](uint64_t files, std::string_view what) {
        if (files > 0) report_.losses.push_back({path, fmt::format("{} {}", files, what)});
      };
      lose(outcome.missing, "files are lost with their names; their bytes may be in salvage/");
      lose(outcome.doubtful,
           "files are back as they were when packed; compare them with a copy if any was renamed, "
           "replaced or given another mode or owner");
      lose(outcome.old_versions, "old versions of files are lost from history");
      lose(outcome.perhaps_deleted, "files that had been deleted may be back");
    }
    report_.actions.emplace_back(
        "the files of damaged leaves are new files: their inode numbers, nanoseconds, history and "
        "earlier events in the feed are not recovered");
    Cookie first = UINT64_MAX;
    for (const LostLeaf& leaf : lost_.leaves) {
      if (leaf.record.kept() > 0) first = std::min(first, leaf.record.first_cookie);
    }
    for (const Snapshot& snapshot : TRY(all_records<Snapshot>(*state, keys::kSnapshots))) {
      const PastTable past(state, snapshot.commit);
      if (TRY(Tree(past).totals()).next_id <= first) continue;
      report_.losses.push_back(
          {"", fmt::format("snapshot '{}' lacks any files of damaged leaves that it had",
                           snapshot.name)});
    }
    return {};
  }

  WritableVolume& volume_;
  const LostLeaves lost_;
  RepairReport& report_;
  Matches matches_;
};

}  // namespace

Status repair_leaves(WritableVolume& volume, std::span<const Container> objects,
                     const Progress& progress, RepairReport& report) {
  for (const Container& object : objects)
    TRY(set_aside(volume.committed().store(), container_format::object_name(object)));
  if (!objects.empty()) TRY(move_leaves_out(volume, objects, progress));
  for (const Container& object : objects) {
    report.actions.push_back("moved the leaves that could be read out of " +
                             container_format::object_name(object));
  }
  if (LostLeaves lost = TRY(find_lost_leaves(*volume.state(), progress)); !lost.leaves.empty())
    TRY(LeafRebuilder(volume, std::move(lost), report).run(progress));
  return volume.tidy(progress);
}

}  // namespace packfs

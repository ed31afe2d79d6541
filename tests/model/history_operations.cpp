#include "tests/model/history_operations.h"

#include "packer/history/expire.h"
#include "packer/history/restore.h"
#include "packer/history/snapshots.h"

namespace packfs::model {
namespace {

bool is_directory(const Paths& paths, std::string_view path) {
  const auto found = paths.find(std::string(path));
  return path.empty() || (found != paths.end() && S_ISDIR(found->second.mode));
}

bool holds_anything(const Paths& paths, const std::string& directory) {
  const auto below = paths.lower_bound(directory + "/");
  return below != paths.end() && is_within(below->first, directory);
}

}  // namespace

void read_past(Model& model, Dice& dice) { model.compare_commit(dice.among(model.retained())); }

void take_snapshot(Model& model, Dice& dice) {
  const auto made = create_snapshot(model.volume(), fmt::format("s{}", dice.below(4)));
  if (made.failed_with(EEXIST)) return;
  const CommitNumber commit = must(made).commit;
  model.durably({});
  require_none(difference(model.tree().without_orphans(), model.commits().at(commit)));
}

void drop_snapshot(Model& model, Dice& /*dice*/) {
  const auto snapshots = must(list_snapshots(*model.store.state()));
  if (!snapshots.empty()) must(delete_snapshot(model.volume(), snapshots.front().name));
}

void restore_path(Model& model, Dice& dice) {
  model.durably(model.volume().committer().seal());
  const CommitNumber commit = dice.among(model.retained());
  const Paths past = paths_of(model.commits().at(commit));
  if (past.empty()) return;
  const std::string top = dice.among(past).first;
  const bool overwrite = dice.one_in(2);
  Paths expected = paths_of(model.tree());
  for (const auto& [path, node] : past) {
    const bool asked = is_within(path, top);
    if ((!asked && !is_within(top, path)) || !is_directory(expected, directory_of(path))) continue;
    const bool replaceable = S_ISDIR(node.mode) || !holds_anything(expected, path);
    if (!expected.contains(path) || (asked && overwrite && replaceable)) expected[path] = node;
  }
  model.commit_changes(expected, [&] {
    return restore(model.volume(), {top, top, commit, overwrite}, no_progress,
                   [](auto&, auto) { return Status(); });
  });
}

void expire_by_mtime(Model& model, Dice& dice) {
  const auto directories = model.tree().directories();
  const ExpiryRule rule{dice.among(directories).first, dice.below(100), ExpiryRule::By::kMtime};
  const int64_t cutoff = model.store.now.seconds - static_cast<int64_t>(rule.older_than_seconds);
  const Paths before = paths_of(model.tree());
  Paths expected = before;
  for (auto each = before.rbegin(); each != before.rend(); ++each) {
    const auto& [path, node] = *each;
    const Time mtime =
        S_ISDIR(node.mode) ? model.tree().nodes.at(directories.at(path)).mtime : node.mtime;
    if (path != rule.path && is_within(path, rule.path) && mtime.seconds < cutoff &&
        !holds_anything(expected, path)) {
      expected.erase(path);
    }
  }
  model.commit_changes(expected, [&] {
    return expire(model.volume(), rule, no_progress, [](auto&, auto&) { return Status(); });
  });
}

}  // namespace packfs::model

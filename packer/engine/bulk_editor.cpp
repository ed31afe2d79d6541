#include "packer/engine/bulk_editor.h"

#include "base/logging.h"
#include "packer/engine/commit/feed_writer.h"

namespace packfs {

Status BulkEditor::build(CommitBuilder& commit, Time time, const Edit& edit,
                         const Committer::Build& add_contents) {
  TRY(edit(commit.overlay(), time));
  if (commit.is_empty() && !add_contents) return {};
  if (!serves_kernel_) TRY(reclaim_new_orphans(commit.overlay(), time));
  const Ino first_new = TRY(Tree(*parts_.committed.state()).totals()).next_id;
  for (const auto& [key, value] : commit.overlay().edits()) {
    const keys::TreeKey stale = keys::parse_tree(key);
    if (stale.ino >= first_new) continue;
    if (stale.part == keys::Part::kName) cache_.note_stale(stale.ino, stale.name());
    if (stale.part == keys::Part::kInode) cache_.note_stale(stale.ino, {});
  }
  TRY(record_feed(commit, parts_.settings.current()));
  if (add_contents) TRY(add_contents(commit));
  for (const auto& [directory, files] : commit.new_files()) {
    if (directory >= first_new) break;
    for (const LeafFile& file : files) cache_.note_stale(directory, file.name);
  }
  return {};
}

// That spares them a commit of their own.
Status BulkEditor::reclaim_new_orphans(Overlay& tree, Time time) {
  const std::string prefix = keys::parts(0, keys::Part::kOrphan);
  std::vector<Ino> orphans;
  for (const auto edit = tree.seek_edits(prefix, prefix); TRY(edit->next());) {
    if (!edit->value().empty()) orphans.push_back(keys::parse_tree(edit->key()).number());
  }
  for (const Ino ino : orphans) {
    if (Change reclaim = change::Reclaim{ino}; !parts_.live.references().keeps(ino))
      TRY(apply_change(tree, time, reclaim));
  }
  return {};
}

Status BulkEditor::check_quota(CommitKind kind, const Totals& after) const {
  if (kind == CommitKind::kRepair) return {};
  return Quota(parts_.settings).admit(TRY(Tree(*parts_.committed.state()).totals()), after);
}

Status BulkEditor::conclude(Status committed) {
  cache_.drop_stale();
  if (committed) log_failure(committer_.reclaim_orphans());
  return committed;
}

Status BulkEditor::commit(CommitKind kind, const Edit& edit, const Committer::Build& add_contents) {
  const std::lock_guard lock(mutex_);
  return conclude(committer_.commit_exclusively(kind, [&](CommitBuilder& commit) -> Status {
    TRY(build(commit, parts_.clock(), edit, add_contents));
    return check_quota(kind, TRY(Tree(commit.overlay()).totals()));
  }));
}

Status BulkEditor::commit_in_steps(CommitKind kind, const StoreDirectory& directory,
                                   const std::function<Status(const Step&)>& steps) {
  const std::lock_guard lock(mutex_);
  return conclude(committer_.commit_in_steps(kind, directory, [&](const auto& add_step) -> Status {
    Totals totals;
    TRY(steps([&](const Edit& edit, const Committer::Build& add_contents) {
      return add_step([&](CommitBuilder& step) -> Status {
        TRY(build(step, step.head().commit.time, edit, add_contents));
        totals = TRY(Tree(step.overlay()).totals());
        return {};
      });
    }));
    return check_quota(kind, totals);
  }));
}

}  // namespace packfs

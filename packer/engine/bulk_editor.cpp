#include "packer/engine/bulk_editor.h"

#include "base/logging.h"
#include "packer/engine/commit/feed_writer.h"

namespace packfs {

Status BulkEditor::commit(CommitKind kind, const Edit& edit, const Committer::Build& add_contents) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> stale_keys;
  TRY(committer_.commit_exclusively(kind, [&](CommitBuilder& commit) -> Status {
    TRY(edit(commit.overlay(), parts_.clock()));
    if (commit.is_empty()) return {};
    const Ino first_new = TRY(Tree(*commit.base()).totals()).next_id;
    for (const auto& [key, value] : commit.overlay().edits()) {
      if (keys::parse_tree(key).ino < first_new) stale_keys.push_back(key);
    }
    TRY(record_feed(commit, parts_.settings.current()));
    if (add_contents) TRY(add_contents(commit));
    for (const auto& [directory, files] : commit.new_files()) {
      if (directory >= first_new) break;
      for (const LeafFile& file : files) stale_keys.push_back(keys::name(directory, file.name));
    }
    return {};
  }));
  for (const std::string& key : stale_keys) {
    const keys::TreeKey stale = keys::parse_tree(key);
    if (stale.part == keys::Part::kName) invalidator_(stale.ino, stale.name());
    if (stale.part == keys::Part::kInode) invalidator_(stale.ino, {});
  }
  log_failure(parts_.writer.reclaim_orphans());
  return {};
}

}  // namespace packfs

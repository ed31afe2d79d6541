#include "packer/engine/bulk_editor.h"

#include "base/logging.h"
#include "packer/engine/commit/feed_writer.h"

namespace packfs {
namespace {

Result<Ino> first_new_inode(const CommitBuilder& commit) {
  return TRY(Tree(*commit.base()).totals()).next_id;
}

}  // namespace

Result<BulkEditor::Keys> BulkEditor::build(CommitBuilder& commit, Time time, Ino first_new,
                                           const Edit& edit, const Committer::Build& add_contents) {
  Keys stale_keys;
  TRY(edit(commit.overlay(), time));
  if (commit.is_empty()) return stale_keys;
  for (const auto& [key, value] : commit.overlay().edits()) {
    if (keys::parse_tree(key).ino < first_new) stale_keys.push_back(key);
  }
  TRY(record_feed(commit, parts_.settings.current()));
  if (add_contents) TRY(add_contents(commit));
  for (const auto& [directory, files] : commit.new_files()) {
    if (directory >= first_new) break;
    for (const LeafFile& file : files) stale_keys.push_back(keys::name(directory, file.name));
  }
  return stale_keys;
}

void BulkEditor::invalidate(const Keys& stale_keys) {
  for (const std::string& key : stale_keys) {
    const keys::TreeKey stale = keys::parse_tree(key);
    if (stale.part == keys::Part::kName) invalidator_(stale.ino, stale.name());
    if (stale.part == keys::Part::kInode) invalidator_(stale.ino, {});
  }
}

Status BulkEditor::commit(CommitKind kind, const Edit& edit, const Committer::Build& add_contents) {
  const std::lock_guard lock(mutex_);
  Keys stale_keys;
  TRY(committer_.commit_exclusively(kind, [&](CommitBuilder& commit) -> Status {
    stale_keys =
        TRY(build(commit, parts_.clock(), TRY(first_new_inode(commit)), edit, add_contents));
    return {};
  }));
  invalidate(stale_keys);
  log_failure(committer_.reclaim_orphans());
  return {};
}

Status BulkEditor::commit_in_steps(CommitKind kind, const StoreDirectory& directory,
                                   const std::function<Status(const Step&)>& steps) {
  const std::lock_guard lock(mutex_);
  const std::string path = directory.scratch_path() + ".keys";
  const auto stale_keys = TRY(directory.disk().open(path, OpenMode::kReplace));
  TRY(directory.disk().remove(path));
  std::vector<uint64_t> ends;  // of each step's keys in that file
  TRY(committer_.commit_in_steps(kind, directory, [&](const auto& add_step) -> Status {
    const Ino first_new = TRY(Tree(*parts_.committed.state()).totals()).next_id;
    return steps([&](const Edit& edit, const Committer::Build& add_contents) {
      return add_step([&](CommitBuilder& step) -> Status {
        const std::string bytes =
            encode(TRY(build(step, step.head().commit.time, first_new, edit, add_contents)));
        const uint64_t start = ends.empty() ? 0 : ends.back();
        ends.push_back(start + bytes.size());
        return stale_keys->write(start, bytes);
      });
    });
  }));
  log_failure([&]() -> Status {
    for (uint64_t start = 0; const uint64_t end : ends) {
      invalidate(TRY(decode<Keys>(TRY(stale_keys->read_exactly(start, end - start)))));
      start = end;
    }
    return {};
  }());
  log_failure(committer_.reclaim_orphans());
  return {};
}

}  // namespace packfs

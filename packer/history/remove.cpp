#include "packer/history/remove.h"

namespace packfs {
namespace {

class Remover {
 public:
  struct Options {
    bool ignore_missing = false;
    bool reclaims = false;
  };

  // With no step it only counts.
  Remover(const Table& table, BulkEditor::Step step, Options options, const Progress& progress)
      : tree_(table), step_(std::move(step)), options_(options), progress_(progress) {}

  Result<Removed> run(const PathSet& paths) {
    for (const std::string& path : paths) {
      const auto top = tree_.resolve(path);
      if (top.failed_with(ENOENT) && options_.ignore_missing) continue;
      TRY(top);
      if (*find_around(paths, path) == path) TRY(remove_tree(path, *top));
    }
    TRY(flush());
    return removed_;
  }

 private:
  struct Doomed {
    Ino ino = 0;
    change::Remove change;
  };

  Status remove_tree(const std::string& path, const Inode& top) {
    TRY(enter(TRY(tree_.resolve(directory_of(path))).ino, path, top));
    if (top.is_directory()) {
      TRY(tree_.walk(top.ino, path,
                     [&](auto& below, Link link, const Inode& inode) -> Result<bool> {
                       while (open_.back().ino != link.parent) TRY(leave());
                       TRY(enter(link.parent, below, inode));
                       return true;
                     }));
    }
    while (!open_.empty()) TRY(leave());
    return {};
  }

  Status enter(Ino parent, std::string_view path, const Inode& inode) {
    if (inode.ino == kUnreadableIno) {
      return fail(kDamaged, "files in '{}' are damaged; run 'packfs repair' first",
                  printable(directory_of(path)));
    }
    ++(inode.is_directory() ? removed_.directories : removed_.files);
    if (inode.is_file()) removed_.bytes += inode.size;
    open_.push_back({inode.ino, {parent, std::string(base_name(path)), inode.is_directory()}});
    return progress_("removing", removed_.bytes, 0);
  }

  Status leave() {
    constexpr size_t kRemovalsPerStep = 16'384;
    if (step_) waiting_.push_back(std::move(open_.back().change));
    open_.pop_back();
    return waiting_.size() < kRemovalsPerStep ? Status() : flush();
  }

  Status flush() {
    if (waiting_.empty()) return {};
    const auto edit = [&](Overlay& overlay, Time time) -> Status {
      for (Change& removal : std::exchange(waiting_, {})) {
        const Inode inode = TRY(apply_change(overlay, time, removal));
        if (Change reclaim = change::Reclaim{inode.ino}; options_.reclaims && inode.links == 0)
          TRY(apply_change(overlay, time, reclaim));
      }
      return {};
    };
    return step_(edit, {});
  }

  const Tree tree_;
  const BulkEditor::Step step_;
  const Options options_;
  const Progress& progress_;
  std::vector<Doomed> open_;  // from the top down to where the walk is
  std::vector<Change> waiting_;
  Removed removed_;
};

}  // namespace

Result<Removed> remove_paths(WritableVolume& volume, const PathSet& paths, bool ignore_missing,
                             const Progress& progress) {
  const auto lock = TRY(volume.maintainer().take(progress));
  Removed removed;
  TRY(volume.bulk_editor().commit_in_steps(
      in_format_of(volume, CommitKind::kRemove), volume.directory(),
      [&](const BulkEditor::Step& step) -> Status {
        const State::Pointer sealed = volume.state();
        removed = TRY(Remover(*sealed, step, {ignore_missing}, progress).run(paths));
        return {};
      }));
  return removed;
}

Result<Removed> preview_removal(const Table& tree, const PathSet& paths, bool ignore_missing,
                                const Progress& progress) {
  return Remover(tree, {}, {ignore_missing}, progress).run(paths);
}

Status remove_for_good(const Table& sealed, const PathSet& paths, const BulkEditor::Step& step,
                       const Progress& progress) {
  TRY(Remover(sealed, step, {.ignore_missing = true, .reclaims = true}, progress).run(paths));
  return {};
}

}  // namespace packfs

#include "packer/transfer/surplus.h"

#include "packer/reading/lister.h"

namespace packfs {

Result<std::optional<Item>> Surplus::next() {
  if (first_new_id_ == 0) first_new_id_ = TRY(volume_.reader().view().tree().totals()).next_id;
  auto item = TRY(source_.next());
  if (!item) {
    for (const std::string& path : source_.shunned()) TRY(note(path, /*with_all_below=*/true));
    return item;
  }
  has_problems_ = has_problems_ || !item->problem.empty();
  has_files_ = has_files_ || (item->problem.empty() && !S_ISDIR(item->mode));
  last_directory_ = TRY(note(item->path, item->unlisted));
  return item;
}

void Surplus::decline() {
  if (last_directory_ != 0) spared_directories_.add(last_directory_);
  source_.decline();
}

Complaint Surplus::sparing(const Complaint& complain) {
  return [this, &complain](const std::string& path, const std::string& cause) -> Status {
    TRY(note(path, /*with_all_below=*/true));
    return complain(path, cause);
  };
}

Result<Ino> Surplus::note(const std::string& path_in_source, bool with_all_below) {
  const View view = volume_.reader().view();
  const Tree tree = view.tree();
  const std::string path = join_path(into_, path_in_source);
  const Lookup::Reached parent = TRY(lookup_.follow(tree, directory_of(path)));
  // An archive need not list its directories.
  for (Ino ino = parent.directory; ino != 0 && !directories_.contains(ino);) {
    directories_.add(ino);
    ino = TRY(tree.find_inode(ino)).value_or(Inode()).link.parent;
  }
  const auto inode = TRY(lookup_.find(tree, path));
  if (!inode) return Ino{0};
  if (inode->is_directory()) {
    directories_.add(inode->ino);
    if (with_all_below) spared_directories_.add(inode->ino);
    return inode->ino;
  }
  cookies_.add(inode->links == 1 ? inode->link.cookie
                                 : TRY(tree.find_entry(parent.directory, base_name(path)))->cookie);
  return Ino{0};
}

Status Surplus::check_source_is_whole() const {
  if (has_problems_ && options_.is_archive)
    return fail(EIO, "SOURCE cannot be read in full, so nothing was changed; leave out --delete");
  if (has_files_ || options_.allows_empty) return {};
  return fail(
      EINVAL,
      "SOURCE has no files, so nothing was changed; if it is meant to be empty, add --force");
}

Status Surplus::find(const Table& table, const Visitor& visit) const {
  struct Level {
    std::string path;
    Inode inode;
    bool stays;
  };
  const Tree tree(table);
  const auto top = TRY(Lookup().find(tree, into_));
  if (!top || !top->is_directory() || spared_directories_.contains(top->ino)) return {};

  std::vector<Level> levels{{into_, *top, true}};
  const auto leave = [&]() -> Status {
    const Level left = std::move(levels.back());
    levels.pop_back();
    if (left.stays) levels.back().stays = true;
    return left.stays ? Status() : visit(left.path, left.inode.link.parent, left.inode);
  };
  TRY(tree.walk(top->ino, into_, [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
    while (levels.back().inode.ino != link.parent) TRY(leave());
    if (inode.ino == kUnreadableIno) return fail_for_damaged_leaf(path);
    const bool is_directory = inode.is_directory();
    const bool spared =
        link.cookie >= first_new_id_ || inode.ino >= first_new_id_ ||
        !options_.filter.accepts(path_in_source(path, {.into = into_}), is_directory) ||
        (is_directory ? spared_directories_.contains(inode.ino) : cookies_.contains(link.cookie));
    if (spared) {
      levels.back().stays = true;
    } else if (is_directory) {
      levels.push_back({path, inode, directories_.contains(inode.ino)});
    } else {
      TRY(visit(path, link.parent, inode));
    }
    return !spared;
  }));
  while (levels.size() > 1) TRY(leave());
  return {};
}

}  // namespace packfs

#include "packer/reading/lister.h"

#include "base/text.h"
#include "index/tree/past_table.h"
#include "index/tree/path.h"

namespace packfs {

Failure fail_for_damaged_leaf(std::string_view path) {
  return fail(kDamaged, "files in '/{}' are damaged; run 'packfs repair'",
              printable(directory_of(path)));
}

Lister::Lister(View view)
    : view_(std::move(view)),
      state_(view_.state()),
      commit_(view_.departure().past.value_or(state_->commit())) {
  if (!view_.departure().unsealed) return;
  // They are in memory, so this cannot fail.
  for (const auto edit = view_.departure().unsealed->seek_edits(keys::kTree, keys::kTree);
       edit->next().value_or(false);) {
    unsealed_.insert(keys::parse_tree(edit->key()).ino);
  }
}

Status Lister::list(Ino directory, Cookie after,
                    const std::function<Result<bool>(const Listed&)>& visit,
                    LeafLookAhead* look_ahead) const {
  Result<bool> going_on = true;
  const Pass pass = [&](const Listed& listed) {
    after = listed.link.cookie;
    return (going_on = visit(listed)).value_or(false);
  };
  // The tree knows what to do about a leaf that is damaged, or that a writer has moved.
  if (is_unsealed(directory) || !list_by_leaves(directory, after, pass, look_ahead))
    TRY(list_by_tree(directory, after, pass));
  TRY(going_on);
  return {};
}

Result<bool> Lister::pass_entry(Ino directory, const Entry& entry, const Pass& pass) const {
  const Inode inode = TRY(view_.tree().child(directory, entry));
  return pass({entry.name, {directory, entry.cookie}, inode});
}

Status Lister::list_by_tree(Ino directory, Cookie after, const Pass& pass) const {
  // Few at first, as a walk stops at each subdirectory.
  for (size_t count = 2;; count = std::min<size_t>(2 * count, 256)) {
    const std::vector<Entry> page = TRY(view_.tree().list(directory, after, count));
    for (const Entry& entry : page) {
      if (!TRY(pass_entry(directory, entry, pass))) return {};
    }
    if (page.size() < count) return {};
    after = page.back().cookie;
  }
}

Status Lister::list_by_leaves(Ino directory, Cookie after, const Pass& pass,
                              LeafLookAhead* look_ahead) const {
  const PastTable rows({state_, &state_->rows()}, commit_, commit_ == state_->commit());
  const auto row =
      rows.seek(keys::parts(directory, keys::Part::kEntry), keys::entry(directory, after + 1));
  Cookie row_cookie = 0;
  const auto pass_rows_before = [&](Cookie cookie) -> Result<bool> {
    while (row_cookie < cookie) {
      if (row_cookie != 0 && !row->value().empty() &&
          !TRY(pass_entry(directory, TRY(decode_entry(row_cookie, unstamp(row->value()).body)),
                          pass)))
        return false;
      row_cookie = TRY(row->next()) ? keys::parse_tree(row->key()).number() : UINT64_MAX;
    }
    return true;
  };

  const auto order = state_->rows().seek(keys::numbered(keys::kLeafOrder, directory),
                                         leaf_order_key(directory, after + 1));
  while (TRY(order->next())) {
    if (order->value().empty()) continue;
    const LeafId id = TRY(decode<LeafId>(order->value()));
    if (look_ahead != nullptr) look_ahead->note(id);
    const auto leaf = TRY(state_->leaves().open(id));
    if (!leaf || leaf->record.directory != directory) return fail(kDamaged);
    for (size_t index = 0; index < leaf->files->size(); ++index) {
      const FileRows each = leaf->rows(index);
      const LeafFile& file = each.file;
      const bool ended = each.fate == kGone || (each.fate != kLive && each.fate <= commit_);
      if (file.cookie <= after || file.named > commit_ || ended) continue;
      if (row_cookie < file.cookie && !TRY(pass_rows_before(file.cookie))) return {};
      const bool going_on =
          file.changed > commit_ || is_unsealed(file.ino)
              ? TRY(pass_entry(directory, {file.cookie, file.ino, file.name}, pass))
              : pass({file.name, {directory, file.cookie}, each.inode(), &file});
      if (!going_on) return {};
    }
  }
  TRY(pass_rows_before(UINT64_MAX));
  return {};
}

Status Lister::walk(Ino directory, const std::string& path, const Visitor& visit) const {
  struct Level {
    Ino ino;
    size_t path_bytes;
    Cookie after = 0;
  };
  // Not recursive: a tree can be deeper than a stack.
  std::vector<Level> levels{{directory, path.size()}};
  std::string current = path;
  LeafLookAhead look_ahead(state_->leaves());
  while (!levels.empty()) {
    Level& level = levels.back();
    std::optional<Level> entered;
    const auto step = [&](const Listed& listed) -> Result<bool> {
      if (listed.inode.ino == directory)
        return fail(kDamaged, "directory {} lies within itself", directory);
      current.resize(level.path_bytes);
      if (!current.empty()) current += '/';
      current += listed.name;
      level.after = listed.link.cookie;
      if (TRY(visit(current, listed)) && listed.inode.is_directory())
        entered = {listed.inode.ino, current.size()};
      return !entered;
    };
    TRY(list(level.ino, level.after, step, &look_ahead));
    if (entered) {
      levels.push_back(*entered);
    } else {
      levels.pop_back();
    }
  }
  return {};
}

std::optional<Content> Lister::whole_content(const Listed& file) const {
  if (file.in_leaf != nullptr) return FileRows{file.link.parent, *file.in_leaf, kLive}.content();
  const Inode& inode = file.inode;
  if (!inode.head.sealed() || inode.head.length != inode.size) return std::nullopt;
  const auto content = load_content(*state_, inode.head.content);
  return content && content->size == inode.size ? std::optional(*content) : std::nullopt;
}

}  // namespace packfs

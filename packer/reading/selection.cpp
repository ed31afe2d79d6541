#include "packer/reading/selection.h"

#include <algorithm>

namespace packfs {

bool Selection::is_choosy() const {
  return !filter.includes.empty() || paths || !names.empty() || !types.empty() || least_bytes ||
         most_bytes || modified_after || modified_before || !users.empty() || !groups.empty();
}

bool Selection::takes(std::string_view path, const Inode& inode) const {
  const auto allows = [](const std::set<uint32_t>& values, uint32_t value) {
    return values.empty() || values.contains(value);
  };
  const auto any_matches = [&](const std::vector<PathPattern>& patterns, std::string_view text) {
    return patterns.empty() || std::ranges::any_of(patterns, [&](const PathPattern& pattern) {
             return pattern.matches(text, inode.is_directory());
           });
  };
  if ((least_bytes || most_bytes) && (!inode.is_file() || inode.size < least_bytes.value_or(0) ||
                                      inode.size > most_bytes.value_or(UINT64_MAX)))
    return false;
  return allows(types, inode.mode & S_IFMT) && allows(users, inode.uid) &&
         allows(groups, inode.gid) && (!modified_after || inode.mtime > *modified_after) &&
         (!modified_before || inode.mtime < *modified_before) &&
         (names.empty() || any_matches(names, base_name(path))) &&
         (!paths || find_around(*paths, path) != nullptr) &&
         !filter.is_excluded(path, inode.is_directory()) && any_matches(filter.includes, path);
}

bool Selection::may_take_in(const std::string& directory) const {
  if (filter.is_excluded(directory, /*is_directory=*/true)) return false;
  if (!paths || directory.empty() || find_around(*paths, directory) != nullptr) return true;
  const auto below = paths->lower_bound(directory + "/");
  return below != paths->end() && is_within(*below, directory);
}

Status Selection::walk(const FixedTree& tree, const Visitor& visit) const {
  const Lister::Visitor sift = [&](const std::string& path, const Listed& item) -> Result<bool> {
    // Nothing tells whether they would have been taken.
    const bool taken = item.inode.ino == kUnreadableIno || takes(path, item.inode);
    if (!taken && !(item.inode.is_directory() && may_take_in(path))) return false;
    return visit(path, item, taken);
  };
  const auto [place, top] = TRY(tree.find(filter.below, /*follow_last=*/true));
  const Ino parent = TRY(tree.tree().resolve(directory_of(place))).ino;
  const Entry entry = TRY(tree.tree().find_entry(parent, base_name(place))).value_or(Entry());
  if (!TRY(sift(filter.below, {entry.name, {parent, entry.cookie}, top})) || !top.is_directory())
    return {};
  return tree.lister().walk(top.ino, filter.below, sift);
}

}  // namespace packfs

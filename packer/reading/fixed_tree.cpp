#include "packer/reading/fixed_tree.h"

#include <algorithm>

#include "base/text.h"
#include "index/tree/keys.h"

namespace packfs {

Result<FixedTree::Found> FixedTree::find(const std::string& path, bool follow_last) const {
  constexpr int kMostLinks = 40;
  std::vector<std::string> names;  // the next is last
  const auto queue = [&](std::string_view relative) {
    const std::vector<std::string_view> parts = split(relative, '/');
    names.insert(names.end(), parts.rbegin(), parts.rend());
  };
  const auto outside = [&] {
    return fail(EXDEV, "'{}' leads outside the store by a symbolic link", printable(path));
  };
  queue(path);
  Found found{"", TRY(tree().inode(kRootIno))};
  for (int links = 0; !names.empty();) {
    const std::string name = std::move(names.back());
    names.pop_back();
    if (!found.inode.is_directory()) {
      return fail(ENOTDIR, "'{}' is not a directory", printable(found.path));
    }
    if (name == ".") continue;
    if (name == "..") {
      if (found.path.empty()) return outside();
      found.path.resize(directory_of(found.path).size());
      found.inode = TRY(tree().inode(found.inode.link.parent));
      continue;
    }
    const auto entry = TRY(tree().find_entry(found.inode.ino, name));
    if (!entry) {
      return fail(ENOENT, "there is no '{}' in the store",
                  printable(links == 0 ? path : join_path(found.path, name)));
    }
    Inode inode = TRY(tree().child(found.inode.ino, *entry));
    if (!S_ISLNK(inode.mode) || (names.empty() && !follow_last)) {
      found = {join_path(found.path, name), std::move(inode)};
      continue;
    }
    if (inode.target.starts_with('/')) return outside();
    if (++links > kMostLinks) return fail(ELOOP, "'{}' is a loop of links", printable(path));
    queue(inode.target);
  }
  return found;
}

Result<std::vector<Entry>> FixedTree::list_by_name(Ino directory) const {
  std::vector<Entry> entries = TRY(tree().list(directory, 0, SIZE_MAX));
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

Status FixedTree::copy(const Inode& file, uint64_t from, uint64_t until,
                       const std::function<Status(std::string_view)>& consume) const {
  constexpr uint64_t kPieceBytes = 4 * kMiB;
  while (from < until) {
    const uint64_t count = std::min(until - from, kPieceBytes - from % kPieceBytes);
    TRY(consume(TRY(read(file, from, count))));
    from += count;
  }
  return {};
}

}  // namespace packfs

#include "index/tree/tree.h"

#include "base/text.h"
#include "index/tree/keys.h"

namespace packfs {

using keys::Part;

namespace {

// With one way into each directory and none into the root, there is no circle.
Result<Inode> checked(Ino directory, const Entry& entry, Result<Inode> inode) {
  if (inode && (inode->ino == kRootIno ||
                (inode->is_directory() && inode->link != Link{directory, entry.cookie}))) {
    return fail(kDamaged, "the entry '{}' leads to a directory that lies elsewhere",
                printable(entry.name));
  }
  return inode;
}

}  // namespace

Result<Totals> Tree::totals() const {
  return decode<Totals>(unstamp(TRY(table_.get(keys::totals()))).body);
}

Result<std::optional<Inode>> Tree::find_inode(Ino ino) const {
  const std::string value = TRY(table_.get(keys::inode(ino)));
  if (value.empty()) return std::optional<Inode>();
  return std::optional(TRY(decode_inode(ino, unstamp(value).body)));
}

Result<Inode> Tree::inode(Ino ino) const {
  if (auto found = TRY(find_inode(ino))) return std::move(*found);
  return fail(ENOENT);
}

Result<std::vector<Ino>> Tree::orphans() const {
  std::vector<Ino> found;
  TRY(table_.scan(keys::parts(0, Part::kOrphan), [&](std::string_view key, std::string_view) {
    found.push_back(keys::parse_tree(key).number());
    return true;
  }));
  return found;
}

Result<std::optional<Entry>> Tree::find_entry(Ino directory, std::string_view name) const {
  const std::string value = TRY(table_.get(keys::name(directory, name)));
  if (value.empty()) return std::optional<Entry>();
  return std::optional(TRY(decode_name(name, unstamp(value).body)));
}

Result<std::optional<Entry>> Tree::find_entry(Link link) const {
  const std::string value = TRY(table_.get(keys::entry(link.parent, link.cookie)));
  if (value.empty()) return std::optional<Entry>();
  return std::optional(TRY(decode_entry(link.cookie, unstamp(value).body)));
}

Result<std::vector<Entry>> Tree::list(Ino directory, Cookie after, size_t limit) const {
  std::vector<Entry> entries;
  TRY(table_.scan(keys::parts(directory, Part::kEntry), keys::entry(directory, after + 1),
                  [&](std::string_view key, std::string_view value) -> Result<bool> {
                    const Cookie cookie = keys::parse_tree(key).number();
                    entries.push_back(TRY(decode_entry(cookie, unstamp(value).body)));
                    return entries.size() < limit;
                  }));
  return entries;
}

Result<Inode> Tree::child(Ino directory, const Entry& entry) const {
  return checked(directory, entry, inode(entry.ino));
}

Result<std::optional<Inode>> Tree::find_child(Ino directory, std::string_view name) const {
  const auto entry = TRY(find_entry(directory, name));
  if (!entry) return std::optional<Inode>();
  return std::optional(TRY(child(directory, *entry)));
}

Result<std::vector<Inode>> Tree::children(Ino directory, std::span<const Entry> entries) const {
  std::vector<Inode> found;
  found.reserve(entries.size());
  for (const Entry& entry : entries) found.push_back(TRY(child(directory, entry)));
  return found;
}

Result<Inode> Tree::resolve(std::string_view path) const {
  Inode found = TRY(inode(kRootIno));
  for (const std::string_view name : split(path, '/')) {
    auto next = TRY(find_child(found.ino, name));
    if (!next) return fail(ENOENT, "there is no '{}' in the store", printable(path));
    found = std::move(*next);
  }
  return found;
}

Result<std::vector<Link>> Tree::links(const Inode& inode) const {
  if (inode.link.parent == 0) return std::vector<Link>();
  std::vector<Link> found{inode.link};
  if (inode.is_directory() || inode.links == 1) return found;
  TRY(table_.scan(keys::parts(inode.ino, Part::kLink), [&](std::string_view key, std::string_view) {
    found.push_back(keys::parse_tree(key).link());
    return true;
  }));
  return found;
}

Result<std::vector<Extent>> Tree::extents(const Inode& inode, uint64_t from, uint64_t until) const {
  std::vector<Extent> found;
  if (from >= until || from >= inode.size) return found;
  if (from < inode.head.length) found.push_back(inode.head);
  if (inode.tail_extents == 0 || until <= inode.head.length) return found;
  TRY(table_.scan(keys::parts(inode.ino, Part::kExtent), keys::extent(inode.ino, from + 1),
                  [&](std::string_view, std::string_view value) -> Result<bool> {
                    const Extent extent = TRY(decode<Extent>(unstamp(value).body));
                    if (extent.offset < until) found.push_back(extent);
                    return extent.end() < until;
                  }));
  return found;
}

Result<Extent> Tree::next_hole(const Inode& inode, uint64_t from) const {
  uint64_t start = std::min(std::max(from, inode.head.length), inode.size);
  uint64_t end = inode.size;
  TRY(table_.scan(keys::parts(inode.ino, Part::kExtent), keys::extent(inode.ino, start + 1),
                  [&](std::string_view, std::string_view value) -> Result<bool> {
                    const Extent extent = TRY(decode<Extent>(unstamp(value).body));
                    if (extent.offset > start) {
                      end = extent.offset;
                      return false;
                    }
                    start = extent.end();
                    return true;
                  }));
  return Extent{start, end - start};
}

Result<std::optional<std::string>> Tree::xattr(const Inode& inode, std::string_view name) const {
  if (inode.xattr_bytes == 0) return std::optional<std::string>();
  const std::string value = TRY(table_.get(keys::xattr(inode.ino, name)));
  if (value.empty()) return std::optional<std::string>();
  return std::optional<std::string>(unstamp(value).body);
}

Result<std::vector<std::string>> Tree::xattr_names(const Inode& inode) const {
  std::vector<std::string> names;
  if (inode.xattr_bytes == 0) return names;
  TRY(table_.scan(keys::parts(inode.ino, Part::kXattr), [&](std::string_view key, auto) {
    names.emplace_back(keys::parse_tree(key).name());
    return true;
  }));
  return names;
}

Status Tree::walk(Ino directory, const std::string& path, const Visitor& visit) const {
  constexpr size_t kPageEntries = 256;
  struct Level {
    Ino ino;
    size_t path_bytes;
    std::vector<Entry> page;
    size_t next = 0;
  };
  // Not recursive: a tree can be deeper than a stack.
  std::vector<Level> levels;
  levels.push_back({directory, path.size(), TRY(list(directory, 0, kPageEntries))});
  std::string current = path;
  while (!levels.empty()) {
    Level& level = levels.back();
    if (level.next == kPageEntries) {
      level.page = TRY(list(level.ino, level.page.back().cookie, kPageEntries));
      level.next = 0;
    }
    if (level.next == level.page.size()) {
      levels.pop_back();
      continue;
    }
    const Entry& entry = level.page[level.next++];
    current.resize(level.path_bytes);
    current.append(current.empty() ? "" : "/").append(entry.name);
    const Inode found = TRY(child(level.ino, entry));
    if (found.ino == directory) return fail(kDamaged, "directory {} lies within itself", directory);
    if (TRY(visit(current, {level.ino, entry.cookie}, found)) && found.is_directory()) {
      levels.push_back({found.ino, current.size(), TRY(list(found.ino, 0, kPageEntries))});
    }
  }
  return {};
}

}  // namespace packfs

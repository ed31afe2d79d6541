#include "index/tree/tree_editor.h"

#include "index/tree/keys.h"

namespace packfs {

// The commit that takes a record stamps it with its number.
void TreeEditor::put(std::string key, std::string_view body) {
  overlay_.put(std::move(key), stamp(0, body));
}

void TreeEditor::save(const Inode& inode) { put(keys::inode(inode.ino), encode_inode(inode)); }
void TreeEditor::save(const Totals& totals) { put(keys::totals(), encode(totals)); }
void TreeEditor::mark_orphan(Ino ino) { put(keys::orphan(ino), {}); }
void TreeEditor::unmark_orphan(Ino ino) { overlay_.erase(keys::orphan(ino)); }

void TreeEditor::add_entry(Inode& parent, const Entry& entry, Inode& child) {
  put(keys::name(parent.ino, entry.name), encode_name(entry));
  put(keys::entry(parent.ino, entry.cookie), encode_entry(entry));
  const Link link{parent.ino, entry.cookie};
  if (child.link.parent == 0) {
    child.link = link;
  } else {
    put(keys::link(child.ino, link), {});
  }
  ++parent.size;
  ++child.links;
  if (child.is_directory()) ++parent.links;
}

Status TreeEditor::remove_entry(Inode& parent, const Entry& entry, Inode& child) {
  overlay_.erase(keys::name(parent.ino, entry.name));
  overlay_.erase(keys::entry(parent.ino, entry.cookie));
  --parent.size;
  --child.links;
  if (child.is_directory()) --parent.links;

  Link spare{parent.ino, entry.cookie};
  if (child.link == spare) {
    child.link = {};
    if (child.is_directory() || child.links == 0) return {};
    // From the one that goes, so as not to pass again over all those that went before it.
    const std::string all = keys::parts(child.ino, keys::Part::kLink);
    for (const std::string& from : {keys::link(child.ino, spare), all}) {
      if (child.link.parent != 0) break;
      TRY(overlay_.scan(all, from, [&](std::string_view key, auto) {
        child.link = spare = keys::parse_tree(key).link();
        return false;
      }));
    }
  }
  overlay_.erase(keys::link(child.ino, spare));
  return {};
}

void TreeEditor::add_extent(Inode& inode, const Extent& extent) {
  inode.allocated += extent.length;
  if (extent.offset == 0) {
    inode.head = extent;
  } else {
    put(keys::extent(inode.ino, extent.end()), encode(extent));
    ++inode.tail_extents;
  }
}

Status TreeEditor::clear_range(Inode& inode, uint64_t from, uint64_t until) {
  for (const Extent& extent : TRY(extents(inode, from, until))) {
    inode.allocated -= extent.length;
    if (extent.offset == 0) {
      inode.head = {};
    } else {
      overlay_.erase(keys::extent(inode.ino, extent.end()));
      --inode.tail_extents;
    }
    if (extent.offset < from) add_extent(inode, extent.clipped(0, from));
    if (extent.end() > until) add_extent(inode, extent.clipped(until, extent.end()));
  }
  return {};
}

Status TreeEditor::place(Inode& inode, const Extent& extent) {
  if (inode.head.length == 0) inode.head = {};
  TRY(clear_range(inode, extent.offset, extent.end()));
  add_extent(inode, extent);
  return {};
}

Status TreeEditor::set_xattr(Inode& inode, std::string_view name,
                             std::optional<std::string_view> value) {
  const size_t name_bytes = name.size() + 1;
  if (const auto old = TRY(xattr(inode, name))) {
    inode.xattr_bytes -= name_bytes + old->size();
    overlay_.erase(keys::xattr(inode.ino, name));
  }
  if (value) {
    inode.xattr_bytes += name_bytes + value->size();
    put(keys::xattr(inode.ino, name), *value);
  }
  return {};
}

Status TreeEditor::erase(Inode& inode) {
  TRY(clear_range(inode, 0, kMaxFileBytes));
  for (const std::string& name : TRY(xattr_names(inode))) {
    overlay_.erase(keys::xattr(inode.ino, name));
  }
  unmark_orphan(inode.ino);
  overlay_.erase(keys::inode(inode.ino));
  return {};
}

}  // namespace packfs

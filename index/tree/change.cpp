#include "index/tree/change.h"

#include <bit>

#include "index/tree/acl.h"
#include "index/tree/keys.h"
#include "index/tree/tree_editor.h"

namespace packfs {
namespace {

using namespace change;

class Rules {
 public:
  Rules(Overlay& overlay, Time time) : tree_(overlay), time_(time) {}

  Result<Inode> operator()(Create& create) {
    Inode parent = TRY(directory_without(create.parent, create.name));
    Totals totals = TRY(tree_.totals());
    if (create.ino == 0) create.ino = totals.next_id;
    if (create.ino < totals.next_id) return fail(EINVAL, "inode {} is not new", create.ino);
    totals.next_id = create.ino + 1;

    Inode inode{.ino = create.ino, .mode = create.mode, .uid = create.uid, .gid = create.gid};
    inode.device = create.device;
    inode.target = create.target;
    inode.size = create.target.size();
    inode.links = inode.is_directory() ? 1 : 0;  // its own "."
    inode.atime = time_;
    if (create.inherit) TRY(inherit(parent, create.umask, inode));
    ++(inode.is_directory() ? totals.directories : totals.files);

    tree_.add_entry(parent, {inode.ino, inode.ino, create.name}, inode);
    tree_.save(totals);
    save_modified(parent);
    return save_modified(inode);
  }

  Result<Inode> operator()(const HardLink& link) {
    Inode parent = TRY(directory_without(link.parent, link.name));
    Inode inode = TRY(tree_.inode(link.ino));
    if (inode.is_directory()) return fail(EPERM);
    if (inode.links == 0) return fail(ENOENT);
    if (inode.links >= kMaxHardLinks) return fail(EMLINK);
    tree_.add_entry(parent, {TRY(new_cookie()), inode.ino, link.name}, inode);
    save_modified(parent);
    return save_arrived(inode);
  }

  Result<Inode> operator()(const Adopt& link) {
    Inode parent = TRY(directory_without(link.parent, link.name));
    Inode inode = TRY(tree_.inode(link.ino));
    if (inode.links != 0 || !inode.is_file()) return fail(EPERM);
    tree_.add_entry(parent, {TRY(new_cookie()), inode.ino, link.name}, inode);
    tree_.unmark_orphan(inode.ino);
    Totals totals = TRY(tree_.totals());
    ++totals.files;
    totals.logical_bytes += inode.size;
    tree_.save(totals);
    save_modified(parent);
    return save_arrived(inode);
  }

  Result<Inode> operator()(const Remove& remove) {
    Inode parent = TRY(directory(remove.parent));
    const Entry entry = TRY(existing_entry(parent, remove.name));
    Inode inode = TRY(unlink(parent, entry, remove.directory));
    save_modified(parent);
    return inode;
  }

  Result<Inode> operator()(const Rename& rename) {
    TRY(check_name(rename.new_parent, rename.new_name));
    Inode from = TRY(directory(rename.parent));
    Inode other = TRY(directory(rename.new_parent));
    Inode& to = other.ino == from.ino ? from : other;
    const Entry source = TRY(existing_entry(from, rename.name));
    const auto target = TRY(tree_.find_entry(to.ino, rename.new_name));
    Inode moved = TRY(tree_.inode(source.ino));
    if (target && rename.mode == Rename::Mode::kNoReplace) return fail(EEXIST);
    if (!target && rename.mode == Rename::Mode::kExchange) return fail(ENOENT);
    if (target && target->ino == source.ino) return moved;
    TRY(check_outside(moved, to));

    std::optional<Inode> replaced;
    TRY(tree_.remove_entry(from, source, moved));
    if (rename.mode == Rename::Mode::kExchange) {
      Inode swapped = TRY(tree_.inode(target->ino));
      TRY(check_outside(swapped, from));
      TRY(tree_.remove_entry(to, *target, swapped));
      tree_.add_entry(from, {source.cookie, swapped.ino, source.name}, swapped);
      save_arrived(swapped);
    } else if (target) {
      replaced = TRY(unlink(to, *target, moved.is_directory()));
    }
    // Old cookies are kept where they can be, so that a listing under way sees a replaced name
    // and a renamed file exactly once.
    Cookie cookie = target ? target->cookie : source.cookie;
    if (!target && to.ino != from.ino) cookie = TRY(new_cookie());
    tree_.add_entry(to, {cookie, moved.ino, rename.new_name}, moved);
    save_modified(from);
    save_modified(to);
    save_arrived(moved);
    return replaced ? *replaced : moved;
  }

  Result<Inode> operator()(const SetAttributes& set) {
    Inode inode = TRY(tree_.inode(set.ino));
    if (set.size) {
      TRY(check_file(inode, *set.size, 0));
      TRY(tree_.clear_range(inode, *set.size, kMaxFileBytes));
      TRY(resize(inode, *set.size));
      inode.mtime = time_;
      inode.arrived_seconds = time_.seconds;
    }
    if (set.mode) {
      inode.mode = (inode.mode & S_IFMT) | (*set.mode & ALLPERMS);
      if (const auto stored = TRY(tree_.xattr(inode, kAccessAcl))) {
        Acl acl = TRY(Acl::parse(*stored));
        acl.set_permissions(inode.mode);
        TRY(set_access_acl(inode, acl));
      }
    }
    inode.uid = set.uid.value_or(inode.uid);
    inode.gid = set.gid.value_or(inode.gid);
    inode.atime = set.atime.value_or(inode.atime);
    inode.mtime = set.mtime.value_or(inode.mtime);
    return save_changed(inode);
  }

  Result<Inode> operator()(const Write& write) {
    Inode inode = TRY(tree_.inode(write.ino));
    const Extent& extent = write.extent;
    TRY(check_file(inode, extent.offset, extent.length));
    if (extent.length == 0) return inode;
    if (extent.content == kNoContent) {
      TRY(tree_.clear_range(inode, extent.offset, extent.end()));
    } else {
      TRY(tree_.place(inode, extent));
      if (extent.end() > inode.size) TRY(resize(inode, extent.end()));
    }
    return save_modified(inode);
  }

  Result<Inode> operator()(const SetXattr& set) {
    Inode inode = TRY(tree_.inode(set.ino));
    if (set.name.empty() || set.name.size() > kMaxNameBytes) return fail(ERANGE);
    if (set.name.find('\0') != std::string::npos) return fail(EINVAL);
    const bool exists = TRY(tree_.xattr(inode, set.name)).has_value();
    if (exists && set.mode == SetXattr::Mode::kMustBeNew) return fail(EEXIST);
    if (!exists && set.mode == SetXattr::Mode::kMustExist) return fail(ENODATA);

    if (set.value && set.name == kAccessAcl) {
      TRY(set_access_acl(inode, TRY(Acl::parse(*set.value))));
      if (set.clear_setgid) inode.mode &= ~uint32_t{S_ISGID};
    } else {
      if (set.value && set.name == kDefaultAcl) {
        if (!inode.is_directory()) return fail(EACCES);
        TRY(Acl::parse(*set.value));
      }
      TRY(tree_.set_xattr(inode, set.name, set.value));
    }
    if (set.value && inode.xattr_bytes > kMaxXattrBytes) return fail(ENOSPC);
    return save_changed(inode);
  }

  Result<Inode> operator()(const Reclaim& reclaim) {
    Inode inode = TRY(tree_.inode(reclaim.ino));
    if (inode.links != 0) return fail(EBUSY);
    TRY(tree_.erase(inode));
    return inode;
  }

 private:
  static Status check_name(Ino parent, std::string_view name) {
    if (name.size() > kMaxNameBytes) return fail(ENAMETOOLONG);
    if (!is_name(name)) return fail(EINVAL);
    if (parent == kRootIno && name == kReservedName) return fail(EPERM);
    return {};
  }

  static Status check_file(const Inode& inode, uint64_t offset, uint64_t length) {
    if (!inode.is_file()) return fail(inode.is_directory() ? EISDIR : EINVAL);
    if (offset > kMaxFileBytes || length > kMaxFileBytes - offset) return fail(EFBIG);
    return {};
  }

  // A directory cannot move below itself.
  Status check_outside(const Inode& moved, const Inode& destination) const {
    if (!moved.is_directory()) return {};
    Ino landmark = 0;  // meeting it again is a circle
    uint64_t steps = 0;
    for (Ino ino = destination.ino; ino != kRootIno; ino = TRY(tree_.inode(ino)).link.parent) {
      if (ino == moved.ino) return fail(EINVAL);
      if (ino == landmark) return fail(kDamaged, "directory {} lies within itself", ino);
      if (std::has_single_bit(++steps)) landmark = ino;
    }
    return {};
  }

  Result<Inode> directory(Ino ino) const {
    Inode inode = TRY(tree_.inode(ino));
    if (!inode.is_directory()) return fail(ENOTDIR);
    if (inode.links == 0) return fail(ENOENT);
    return inode;
  }

  Result<Inode> directory_without(Ino ino, std::string_view name) const {
    TRY(check_name(ino, name));
    if (TRY(tree_.find_entry(ino, name))) return fail(EEXIST);
    return directory(ino);
  }

  Result<Entry> existing_entry(const Inode& parent, std::string_view name) const {
    if (auto entry = TRY(tree_.find_entry(parent.ino, name))) return std::move(*entry);
    return fail(ENOENT);
  }

  Result<Cookie> new_cookie() {
    Totals totals = TRY(tree_.totals());
    const Cookie cookie = totals.next_id++;
    tree_.save(totals);
    return cookie;
  }

  Status inherit(const Inode& parent, uint32_t umask, Inode& inode) {
    if ((parent.mode & S_ISGID) != 0) {
      inode.gid = parent.gid;
      if (inode.is_directory()) inode.mode |= S_ISGID;
    }
    if (S_ISLNK(inode.mode)) return {};
    const auto inherited = TRY(tree_.xattr(parent, kDefaultAcl));
    if (!inherited) {
      inode.mode &= ~(umask & ACCESSPERMS);
      return {};
    }
    if (inode.is_directory()) TRY(tree_.set_xattr(inode, kDefaultAcl, *inherited));
    Acl acl = TRY(Acl::parse(*inherited));
    acl.set_permissions(acl.permissions() & inode.mode);
    return set_access_acl(inode, acl);
  }

  Status set_access_acl(Inode& inode, const Acl& acl) {
    inode.mode = (inode.mode & ~uint32_t{ACCESSPERMS}) | acl.permissions();
    if (acl.is_minimal()) return tree_.set_xattr(inode, kAccessAcl, std::nullopt);
    return tree_.set_xattr(inode, kAccessAcl, acl.serialize());
  }

  Result<Inode> unlink(Inode& parent, const Entry& entry, bool as_directory) {
    Inode inode = TRY(tree_.inode(entry.ino));
    if (inode.is_directory() != as_directory) return fail(as_directory ? ENOTDIR : EISDIR);
    if (as_directory && inode.size > 0) return fail(ENOTEMPTY);
    TRY(tree_.remove_entry(parent, entry, inode));
    if (as_directory) inode.links = 0;
    if (inode.links == 0) {
      Totals totals = TRY(tree_.totals());
      --(as_directory ? totals.directories : totals.files);
      if (inode.is_file()) totals.logical_bytes -= inode.size;
      tree_.save(totals);
      tree_.mark_orphan(inode.ino);
    }
    return save_changed(inode);
  }

  Status resize(Inode& inode, uint64_t size) {
    if (inode.links > 0) {
      Totals totals = TRY(tree_.totals());
      totals.logical_bytes += size - inode.size;
      tree_.save(totals);
    }
    inode.size = size;
    return {};
  }

  const Inode& save_changed(Inode& inode) {
    inode.ctime = time_;
    tree_.save(inode);
    return inode;
  }

  const Inode& save_arrived(Inode& inode) {
    inode.arrived_seconds = time_.seconds;
    return save_changed(inode);
  }

  const Inode& save_modified(Inode& inode) {
    inode.mtime = time_;
    return save_arrived(inode);
  }

  TreeEditor tree_;
  Time time_;
};

}  // namespace

Result<Inode> apply_change(Overlay& overlay, Time time, Change& change) {
  static const std::string kUnreadable = keys::inode(kUnreadableIno);
  auto changed = std::visit(Rules(overlay, time), change);
  if (overlay.find_edit(kUnreadable) != overlay.edits().end())
    return fail(kDamaged, "the file is damaged");
  return changed;
}

void make_root(Overlay& overlay, Time time, uint32_t uid, uint32_t gid) {
  Inode root{.ino = kRootIno, .mode = S_IFDIR | 0755, .uid = uid, .gid = gid, .links = 2};
  root.atime = root.mtime = root.ctime = time;
  root.arrived_seconds = time.seconds;
  TreeEditor tree(overlay);
  tree.save(root);
  tree.save(Totals{});
}

}  // namespace packfs

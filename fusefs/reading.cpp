// The FUSE requests that change nothing.

#include <sys/statvfs.h>

#include "fusefs/filesystem.h"
#include "fusefs/serving_loop.h"

namespace packfs {
namespace {

constexpr off_t kAfterDot = 1;
constexpr off_t kAfterDotDot = 2;
constexpr size_t kSmallestEntryBytes = 160;

Result<Inode> inode_of(Filesystem& fs, fuse_ino_t node) {
  const NodeView at = TRY(fs.nodes.view(node));
  return at.shown(at.ino);
}

Status reply_bytes(fuse_req_t request, std::string_view bytes) {
  fuse_reply_buf(request, bytes.data(), bytes.size());
  return {};
}

// The kernel asks for "." to open a file handle, as of NFS, and for ".." to find its path.
Status lookup_dots(Filesystem& fs, fuse_req_t request, fuse_ino_t node, std::string_view dots) {
  if (dots == "..") node = TRY(TRY(fs.nodes.view(node)).parent());
  // No directory's lock keeps it from being removed or changed meanwhile. So it is held before it
  // is read, and its attributes are not cached.
  TRY(fs.nodes.view(node)).view.hold(node);
  const auto inode = inode_of(fs, node);
  if (!inode || inode->links == 0) {
    fs.release(node, 1);
    return inode ? fail(ENOENT) : fail(inode.error());
  }
  const fuse_entry_param entry{.ino = node, .attr = attributes_of(*inode)};
  if (fuse_reply_entry(request, &entry) != 0) fs.release(node, 1);
  return {};
}

Status lookup(Filesystem& fs, fuse_req_t request, fuse_ino_t parent, const char* text) {
  const std::string_view name = text;
  if (name.size() > kMaxNameBytes) return fail(ENAMETOOLONG);
  if (name == "." || name == "..") return lookup_dots(fs, request, parent, name);
  std::optional<Inode> inode;
  if (parent == kRootIno && name == kReservedName) {
    inode = TRY(inode_of(fs, kReservedNode));
  } else {
    const NodeView at = TRY(fs.nodes.view(parent));
    if ((inode = TRY(at.tree().find_child(at.ino, name)))) {
      inode->ino |= at.base;
      at.view.hold(inode->ino);
    }
  }
  if (inode) return reply_entry(fs, request, *inode);
  const fuse_entry_param absent{.entry_timeout =
                                    std::min(cache_seconds(parent), fs.most_name_seconds)};
  fuse_reply_entry(request, &absent);
  return {};
}

Status forget_many(Filesystem& fs, fuse_req_t request, size_t count, fuse_forget_data* nodes) {
  // They lie in the request's slot, so the next worker finds only the counts that are still to do.
  for (fuse_forget_data& node : std::span(nodes, count))
    fs.release(node.ino, std::atomic_ref(node.nlookup).exchange(0));
  fuse_reply_none(request);
  return {};
}

Status forget(Filesystem& fs, fuse_req_t request, fuse_ino_t node, uint64_t count) {
  if (!ServingLoop::request().used_up.exchange(true)) fs.release(node, count);
  fuse_reply_none(request);
  return {};
}

Status get_attributes(Filesystem& fs, fuse_req_t request, fuse_ino_t node, fuse_file_info*) {
  return reply_attributes(request, TRY(inode_of(fs, node)));
}

Status read_link(Filesystem& fs, fuse_req_t request, fuse_ino_t node) {
  fuse_reply_readlink(request, TRY(inode_of(fs, node)).target.c_str());
  return {};
}

// ENOSYS makes the kernel open and close files without asking, from then on.
Status open(Filesystem& fs, fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
  if (fs.opens_without_messages) return fail(ENOSYS);
  file->keep_cache = 1;
  fuse_reply_open(request, file);
  return {};
}

Status read(Filesystem& fs, fuse_req_t request, fuse_ino_t node, size_t count, off_t offset,
            fuse_file_info*) {
  const std::string bytes = TRY(fs.read(node, offset, count));
  if (!fs.prefetcher || offset != 0) return reply_bytes(request, bytes);
  fs.prefetcher->push_around(node, [&] { fuse_reply_buf(request, bytes.data(), bytes.size()); });
  return {};
}

Status seek(Filesystem& fs, fuse_req_t request, fuse_ino_t node, off_t from, int whence,
            fuse_file_info*) {
  const auto offset = static_cast<uint64_t>(from);
  uint64_t size = 0;
  const auto next_hole = [&]() -> Result<Extent> {
    const NodeView at = TRY(fs.nodes.view(node));
    const Inode inode = TRY(at.inode());
    size = inode.size;
    if (offset >= size) return fail(ENXIO);
    return at.tree().next_hole(inode, offset);
  };
  Extent hole = TRY(next_hole());
  if (hole.length > 0 && (whence == SEEK_HOLE || hole.offset == offset)) {
    // A shared mapping may have filled the hole without our knowing, and cp would skip that data.
    // Dropping the pages has the kernel write them first.
    ServingLoop::step_aside();
    fs.drop_pages(node, hole);
    hole = TRY(next_hole());
  }
  const uint64_t data = hole.offset == offset ? hole.end() : offset;
  if (whence == SEEK_DATA && data == size) return fail(ENXIO);
  fuse_reply_lseek(request, static_cast<off_t>(whence == SEEK_DATA ? data : hole.offset));
  return {};
}

Status open_directory(Filesystem& fs, fuse_req_t request, fuse_ino_t node, fuse_file_info* file) {
  RequestSlot& slot = ServingLoop::request();
  file->fh = slot.header().unique;
  file->cache_readdir = fs.listings.open(file->fh, node) && node != kSnapshotsNode;
  file->keep_cache = 1;
  // An earlier worker may have answered.
  if (fuse_reply_open(request, file) != 0 && slot.earlier_workers == 0) fs.listings.close(file->fh);
  return {};
}

Status close_directory(Filesystem& fs, fuse_req_t request, fuse_ino_t, fuse_file_info* file) {
  fs.listings.close(file->fh);
  return reply_done(request);
}

Status read_directory(Filesystem& fs, fuse_req_t request, fuse_ino_t node, size_t size, off_t after,
                      fuse_file_info* file) {
  std::string buffer(size, '\0');
  size_t used = 0;
  const auto add = [&](const char* name, const fuse_entry_param& entry, off_t next) {
    const size_t bytes =
        fuse_add_direntry_plus(request, &buffer[used], size - used, name, &entry, next);
    const bool fits = bytes <= size - used;
    if (fits) used += bytes;
    return fits;
  };
  std::vector<Ino> sent;
  {
    const NodeView at = TRY(fs.nodes.view(node));
    const Tree tree = at.tree();
    const Cookie horizon = fs.listings.horizon(file->fh, after == 0, TRY(tree.totals()).next_id);
    if (after < kAfterDotDot) {
      fuse_entry_param dots{.attr = {.st_ino = node, .st_mode = S_IFDIR}};
      if (after < kAfterDot) add(".", dots, kAfterDot);
      dots.attr.st_ino = TRY(at.parent());
      add("..", dots, kAfterDotDot);
    }
    std::vector<Entry> entries = TRY(tree.list(at.ino, after, size / kSmallestEntryBytes));
    std::erase_if(entries, [&](const Entry& entry) { return entry.cookie >= horizon; });
    for (Inode& inode : TRY(tree.children(at.ino, entries))) {
      const Entry& entry = entries[sent.size()];
      inode.ino |= at.base;
      if (!add(entry.name.c_str(), entry_of(fs, inode), static_cast<off_t>(entry.cookie))) break;
      sent.push_back(inode.ino);
    }
    for (const Ino ino : sent) at.view.hold(ino);
  }
  if (fuse_reply_buf(request, buffer.data(), used) != 0) {
    for (const Ino ino : sent) fs.release(ino, 1);
  }
  return {};
}

Status reply_sized(fuse_req_t request, std::string_view bytes, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, bytes.size());
    return {};
  }
  return bytes.size() <= room ? reply_bytes(request, bytes) : fail(ERANGE);
}

Status get_xattr(Filesystem& fs, fuse_req_t request, fuse_ino_t node, const char* name,
                 size_t room) {
  std::optional<std::string> value;
  {
    const NodeView at = TRY(fs.nodes.view(node));
    value = TRY(at.tree().xattr(TRY(at.inode()), name));
  }
  return value ? reply_sized(request, *value, room) : fail(ENODATA);
}

Status list_xattrs(Filesystem& fs, fuse_req_t request, fuse_ino_t node, size_t room) {
  std::string names;
  {
    const NodeView at = TRY(fs.nodes.view(node));
    for (const std::string& name : TRY(at.tree().xattr_names(TRY(at.inode())))) {
      if (fuse_req_ctx(request)->uid == 0 || !name.starts_with("trusted."))
        names.append(name) += '\0';
    }
  }
  return reply_sized(request, names, room);
}

Status describe_space(Filesystem& fs, fuse_req_t request, fuse_ino_t) {
  constexpr uint64_t kBlockBytes = 4096;
  constexpr uint64_t kBytesPerEmptyFile = 256;
  const DiskSpace space = TRY(fs.volume.space().available(fs.volume.live().unsealed().bytes));
  const Totals totals = TRY(fs.volume.reader().view().tree().totals());
  struct statvfs status {};
  status.f_bsize = status.f_frsize = kBlockBytes;
  status.f_blocks = space.total_bytes / kBlockBytes;
  status.f_bfree = status.f_bavail = space.free_bytes / kBlockBytes;
  status.f_ffree = status.f_favail = space.free_bytes / kBytesPerEmptyFile;
  status.f_files = totals.files + totals.directories + 1 + status.f_ffree;
  if (const uint64_t most = fs.volume.live_settings().get(&Settings::quota_bytes); most > 0) {
    const uint64_t left = (most - std::min(most, totals.logical_bytes)) / kBlockBytes;
    status.f_blocks = most / kBlockBytes;
    status.f_bfree = left;
    status.f_bavail = std::min(status.f_bavail, left);
  }
  if (const uint64_t most = fs.volume.live_settings().get(&Settings::quota_files); most > 0) {
    status.f_files = most;
    status.f_ffree = status.f_favail = most - std::min(most, totals.files + totals.directories);
  }
  status.f_namemax = kMaxNameBytes;
  fuse_reply_statfs(request, &status);
  return {};
}

}  // namespace

void add_reading_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = Handle<lookup>::call;
  operations.forget = Handle<forget>::call;
  operations.forget_multi = Handle<forget_many>::call;
  operations.getattr = Handle<get_attributes>::call;
  operations.readlink = Handle<read_link>::call;
  operations.open = Handle<open>::call;
  operations.read = Handle<read>::call;
  operations.lseek = Handle<seek>::call;
  operations.opendir = Handle<open_directory>::call;
  operations.releasedir = Handle<close_directory>::call;
  operations.readdirplus = Handle<read_directory>::call;
  operations.getxattr = Handle<get_xattr>::call;
  operations.listxattr = Handle<list_xattrs>::call;
  operations.statfs = Handle<describe_space>::call;
}

}  // namespace packfs

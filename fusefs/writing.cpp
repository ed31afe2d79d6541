// The FUSE requests that become changes. One whose trace has begun was logged by an earlier worker,
// and is only answered.

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstdio>

#include "base/random.h"
#include "fusefs/filesystem.h"
#include "fusefs/libfuse_gaps.h"
#include "fusefs/serving_loop.h"
#include "index/tree/acl.h"

namespace packfs {
namespace {

Status apply(Filesystem& fs, fuse_req_t request, Change change) {
  ChangeTrace& trace = ServingLoop::request().trace;
  if (!trace.begun) TRY(TRY(fs.writer())->apply(std::move(change), /*hold=*/false, &trace));
  return reply_done(request);
}

Result<Inode> apply_to_inode(Filesystem& fs, std::vector<Change> changes, bool hold) {
  ChangeTrace& trace = ServingLoop::request().trace;
  if (!trace.begun) return TRY(fs.writer())->apply_together(std::move(changes), hold, &trace);
  const View view = fs.volume.reader().view();
  Inode inode = TRY(view.tree().inode(trace.ino));
  if (hold) view.hold(inode.ino);
  return inode;
}

Status sync_names(Filesystem& fs) {
  if (!fs.syncs_names) return {};
  ServingLoop::step_aside();
  return fs.writable->writer().sync();
}

Status add_name(Filesystem& fs, fuse_req_t request, Change change) {
  const Inode inode = TRY(apply_to_inode(fs, {std::move(change)}, /*hold=*/true));
  TRY(sync_names(fs));
  return reply_entry(fs, request, inode);
}

Status change_names(Filesystem& fs, fuse_req_t request, std::vector<Change> changes) {
  ChangeTrace& trace = ServingLoop::request().trace;
  if (!trace.begun)
    TRY(TRY(fs.writer())->apply_together(std::move(changes), /*hold=*/false, &trace));
  TRY(sync_names(fs));
  return reply_done(request);
}

Result<change::Create> creation(fuse_req_t request, fuse_ino_t parent, std::string name,
                                mode_t mode, dev_t device = 0, const char* target = "") {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  return change::Create{TRY(Nodes::writable(parent)),
                        std::move(name),
                        mode,
                        caller.uid,
                        caller.gid,
                        caller.umask,
                        device,
                        target};
}

// ENOSYS makes the kernel create named files by mknod from then on, which spares each a release.
Status make_nameless(Filesystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
                     mode_t mode, fuse_file_info* file) {
  if (name != kNamelessFile) return fail(ENOSYS);
  if (fs.volume.live_settings().get(&Settings::format) < 2) return fail(EOPNOTSUPP);
  // Nobody ever sees this name.
  const auto made = TRY(creation(request, parent, fmt::format("{:x}", random_number()), mode));
  const Inode inode =
      TRY(apply_to_inode(fs, {made, change::Remove{made.parent, made.name}}, /*hold=*/true));
  const fuse_entry_param entry = entry_of(fs, inode);
  file->keep_cache = 1;
  if (fuse_reply_create(request, &entry, file) != 0) fs.release(inode.ino, 1);
  return {};
}

Status make_node(Filesystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
                 mode_t mode, dev_t device) {
  return add_name(fs, request, TRY(creation(request, parent, name, mode, device)));
}

Status make_directory(Filesystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
                      mode_t mode) {
  return add_name(fs, request, TRY(creation(request, parent, name, mode | S_IFDIR)));
}

Status make_symlink(Filesystem& fs, fuse_req_t request, const char* target, fuse_ino_t parent,
                    const char* name) {
  return add_name(fs, request,
                  TRY(creation(request, parent, name, S_IFLNK | ACCESSPERMS, 0, target)));
}

Status link(Filesystem& fs, fuse_req_t request, fuse_ino_t node, fuse_ino_t parent,
            const char* name) {
  const change::HardLink change{TRY(Nodes::writable(node)), TRY(Nodes::writable(parent)), name};
  // The kernel asks this of a file with no name only if it was made with O_TMPFILE.
  if (TRY(fs.volume.reader().view().tree().inode(change.ino)).links == 0 &&
      fs.volume.live_settings().get(&Settings::format) >= 2)
    return add_name(fs, request, change::Adopt{change});
  return add_name(fs, request, change);
}

template <bool kDirectory>
Status remove(Filesystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name) {
  return change_names(fs, request,
                      {change::Remove{TRY(Nodes::writable(parent)), name, kDirectory}});
}

Status rename(Filesystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
              fuse_ino_t new_parent, const char* new_name, unsigned flags) {
  change::Rename change{TRY(Nodes::writable(parent)), name, TRY(Nodes::writable(new_parent)),
                        new_name};
  const bool whiteout = (flags & RENAME_WHITEOUT) != 0;
  flags &= ~unsigned{RENAME_WHITEOUT};
  if (flags == RENAME_NOREPLACE) {
    change.mode = change::Rename::Mode::kNoReplace;
  } else if (flags == RENAME_EXCHANGE) {
    change.mode = change::Rename::Mode::kExchange;
  } else if (flags != 0) {
    return fail(EINVAL);
  }
  if (!whiteout) return change_names(fs, request, {std::move(change)});
  // By this device overlayfs knows that the name is gone from the layers below.
  return change_names(fs, request, {change, TRY(creation(request, parent, name, S_IFCHR))});
}

Status set_attributes(Filesystem& fs, fuse_req_t request, fuse_ino_t node, struct stat* wanted,
                      int which, fuse_file_info*) {
  const auto has = [&](int flag) { return (which & flag) != 0; };
  const auto time = [&](int now_flag, timespec given) {
    return has(now_flag) ? fs.volume.now()
                         : Time{given.tv_sec, static_cast<uint32_t>(given.tv_nsec)};
  };
  change::SetAttributes change{TRY(Nodes::writable(node))};
  if (has(FUSE_SET_ATTR_MODE)) change.mode = wanted->st_mode;
  if (has(FUSE_SET_ATTR_UID)) change.uid = wanted->st_uid;
  if (has(FUSE_SET_ATTR_GID)) change.gid = wanted->st_gid;
  if (has(FUSE_SET_ATTR_SIZE)) change.size = wanted->st_size;
  if (has(FUSE_SET_ATTR_ATIME)) change.atime = time(FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) change.mtime = time(FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim);
  return reply_attributes(request, TRY(apply_to_inode(fs, {change}, /*hold=*/false)));
}

Status write(Filesystem& fs, fuse_req_t request, fuse_ino_t node, const char* data, size_t count,
             off_t offset, fuse_file_info*) {
  const auto ino = Nodes::writable(node);
  if (ino) {
    static_assert(kMostWriteBytes <= log_format::kMaxDataBytes);
    ChangeTrace& trace = ServingLoop::request().trace;
    if (!trace.begun) count = TRY(TRY(fs.writer())->write(*ino, offset, {data, count}, &trace));
    fuse_reply_write(request, count);
  } else {
    // A shared mapping's page would go on showing bytes that the snapshot does not have.
    reply_error(request, ino.error());
    ServingLoop::step_aside();
    fs.drop_pages(node, {});
  }
  return {};
}

// A log cannot reserve space. Growing the file is what programs count on, and what the C library
// cannot make up for on a descriptor that is only for writing.
Status allocate(Filesystem& fs, fuse_req_t request, fuse_ino_t node, int mode, off_t offset,
                off_t length, fuse_file_info*) {
  if (mode == 0) {
    const change::SetAttributes grow{.ino = TRY(Nodes::writable(node)), .size = offset + length};
    // The kernel lets nothing else change the size meanwhile.
    const bool grows = TRY(fs.volume.reader().view().tree().inode(grow.ino)).size < grow.size;
    return grows ? apply(fs, request, grow) : reply_done(request);
  }
  if (mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) return fail(EOPNOTSUPP);
  const Extent hole{static_cast<uint64_t>(offset), static_cast<uint64_t>(length)};
  return apply(fs, request, change::Write{TRY(Nodes::writable(node)), hole});
}

Status sync(Filesystem& fs, fuse_req_t request, fuse_ino_t node, int /*data_only*/,
            fuse_file_info*) {
  ServingLoop::step_aside();
  if (fs.writable != nullptr) TRY(fs.writable->writer().sync());
  TRY(fs.volume.health().tell_lost_data(node));
  return reply_done(request);
}

bool caller_is_in_group(fuse_req_t request, gid_t group) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  if (caller.uid == 0 || caller.gid == group) return true;
  std::vector<gid_t> groups(NGROUPS_MAX);
  groups.resize(
      std::clamp(fuse_req_getgroups(request, NGROUPS_MAX, groups.data()), 0, NGROUPS_MAX));
  return std::ranges::count(groups, group) > 0;
}

Status set_xattr(Filesystem& fs, fuse_req_t request, fuse_ino_t node, const char* name,
                 const char* value, size_t size, int flags) {
  change::SetXattr change{TRY(Nodes::writable(node)), name, std::string(value, size)};
  // The kernel checks no permission for other names, so anybody could set them on any file.
  const std::string_view space = std::string_view(change.name).substr(0, change.name.find('.') + 1);
  if (space != "user." && space != "trusted." && space != "security." && name != kAccessAcl &&
      name != kDefaultAcl) {
    return fail(EOPNOTSUPP);
  }
  if ((flags & XATTR_CREATE) != 0) change.mode = change::SetXattr::Mode::kMustBeNew;
  if ((flags & XATTR_REPLACE) != 0) change.mode = change::SetXattr::Mode::kMustExist;
  if (name == kAccessAcl) {
    const Inode inode = TRY(fs.volume.reader().view().tree().inode(change.ino));
    change.clear_setgid = (inode.mode & S_ISGID) != 0 && !caller_is_in_group(request, inode.gid);
  }
  return apply(fs, request, std::move(change));
}

Status remove_xattr(Filesystem& fs, fuse_req_t request, fuse_ino_t node, const char* name) {
  change::SetXattr change{TRY(Nodes::writable(node)), name};
  // Removing an ACL that is not there succeeds, as on ext4.
  if (name != kAccessAcl && name != kDefaultAcl) change.mode = change::SetXattr::Mode::kMustExist;
  return apply(fs, request, std::move(change));
}

}  // namespace

// With no handlers for them, the kernel keeps locks itself, copies for copy_file_range, and stops
// sending flushes.
void add_writing_operations(fuse_lowlevel_ops& operations) {
  operations.create = Handle<make_nameless>::call;
  operations.mknod = Handle<make_node>::call;
  operations.mkdir = Handle<make_directory>::call;
  operations.symlink = Handle<make_symlink>::call;
  operations.link = Handle<link>::call;
  operations.unlink = Handle<remove<false>>::call;
  operations.rmdir = Handle<remove<true>>::call;
  operations.rename = Handle<rename>::call;
  operations.setattr = Handle<set_attributes>::call;
  operations.write = Handle<write>::call;
  operations.fallocate = Handle<allocate>::call;
  operations.fsync = Handle<sync>::call;
  operations.fsyncdir = Handle<sync>::call;
  operations.setxattr = Handle<set_xattr>::call;
  operations.removexattr = Handle<remove_xattr>::call;
}

}  // namespace packfs

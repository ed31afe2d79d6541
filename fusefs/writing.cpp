// The FUSE requests that change a file's bytes or attributes.

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>

#include "fusefs/filesystem.h"
#include "fusefs/serving_loop.h"
#include "index/tree/acl.h"

namespace packfs {
namespace {

Status apply(Filesystem& fs, fuse_req_t request, Change change) {
  TRY(apply_once(fs, {std::move(change)}));
  return reply_done(request);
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
  TRY(fs.volume.health().tell_lost_data(node, &ServingLoop::request().refusal));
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
  operations.setattr = Handle<set_attributes>::call;
  operations.write = Handle<write>::call;
  operations.fallocate = Handle<allocate>::call;
  operations.fsync = Handle<sync>::call;
  operations.fsyncdir = Handle<sync>::call;
  operations.setxattr = Handle<set_xattr>::call;
  operations.removexattr = Handle<remove_xattr>::call;
}

}  // namespace packfs

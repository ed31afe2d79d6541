// The FUSE requests that change a directory.

#include <cstdio>

#include "base/random.h"
#include "fusefs/filesystem.h"
#include "fusefs/libfuse_gaps.h"

namespace packfs {
namespace {

Notices names_in(const Change& change) {
  Notices notices;
  std::visit(
      [&](const auto& each) {
        if constexpr (requires { each.parent; })
          notices.entry(each.parent, each.name).inode(each.parent);
        if constexpr (requires { each.new_parent; })
          notices.entry(each.new_parent, each.new_name).inode(each.new_parent);
      },
      change);
  return notices;
}

// False if it has failed the request. The change stands even so, which the kernel must learn.
bool sync_if_wanted(Filesystem& fs, fuse_req_t request, const Change& change) {
  if (!fs.syncs_names) return true;
  ServingLoop::step_aside();
  Status synced = fs.writable->writer().sync();
  if (synced || (synced = fs.writable->committer().seal())) return true;
  reply_error(request, synced.error());
  fs.notify(names_in(change));
  return false;
}

Status add_name(Filesystem& fs, fuse_req_t request, const Change& change) {
  const Inode inode = TRY(apply_to_inode(fs, {change}, /*hold=*/true));
  if (sync_if_wanted(fs, request, change)) return reply_entry(fs, request, inode);
  fs.release(inode.ino, 1);
  return {};
}

Status change_names(Filesystem& fs, fuse_req_t request, const std::vector<Change>& changes) {
  TRY(apply_once(fs, changes));
  return sync_if_wanted(fs, request, changes.front()) ? reply_done(request) : Status();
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
  const Ino destination = TRY(Nodes::writable(new_parent));
  change::Rename change{TRY(Nodes::writable(parent)), name, destination, new_name};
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
  const auto device = TRY(creation(request, parent, name, S_IFCHR));
  return change_names(fs, request, {change, device});
}

}  // namespace

void add_naming_operations(fuse_lowlevel_ops& operations) {
  operations.create = Handle<make_nameless>::call;
  operations.mknod = Handle<make_node>::call;
  operations.mkdir = Handle<make_directory>::call;
  operations.symlink = Handle<make_symlink>::call;
  operations.link = Handle<link>::call;
  operations.unlink = Handle<remove<false>>::call;
  operations.rmdir = Handle<remove<true>>::call;
  operations.rename = Handle<rename>::call;
}

}  // namespace packfs

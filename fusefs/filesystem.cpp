#include "fusefs/filesystem.h"

#include "base/logging.h"

namespace packfs {
namespace {

// Programs size their buffers by it, and each write is a round trip.
constexpr blksize_t kPreferredIoBytes = 128 * kKiB;

timespec to_timespec(Time time) { return {time.seconds, time.nanos}; }

void initialize(void* user_data, fuse_conn_info* connection) {
  tune(*connection);
  static_cast<Filesystem*>(user_data)->opens_without_messages =
      (connection->capable & FUSE_CAP_NO_OPEN_SUPPORT) != 0;
}

}  // namespace

void tune(fuse_conn_info& connection) {
  constexpr unsigned kWanted = FUSE_CAP_READDIRPLUS | FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK |
                               FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_EXPORT_SUPPORT;
  // Without open messages an atomic O_TRUNC would never reach us. The writeback cache would
  // acknowledge what is not in the log.
  constexpr unsigned kUnwanted = FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_WRITEBACK_CACHE |
                                 FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_READDIRPLUS_AUTO |
                                 FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_READ;
  connection.want = (connection.want | (connection.capable & kWanted)) & ~kUnwanted;
  connection.max_background = 64;
  connection.max_write = std::min<unsigned>(connection.max_write, kMostWriteBytes);
}

Result<TreeWriter*> Filesystem::writer() const {
  if (writable == nullptr) return fail(EROFS);
  return &writable->writer();
}

void Filesystem::release(Node node, uint64_t count) {
  if (writable != nullptr) return writable->writer().release(node, count);
  volume.live().references().release(node, count);
}

Result<std::string> Filesystem::read(Node node, uint64_t offset, uint64_t count) {
  const NodeView at = TRY(nodes.view(node));
  return volume.reader().read(at.view, at.ino, offset, count);
}

void Filesystem::notify(const Notices& notices) {
  const std::shared_lock lock(notifying);
  // Without the keeper's help, the risk of being killed in it is the lesser evil.
  if (!stopping && (keeper == nullptr || !keeper->notify(notices)))
    Notices::deliver(fuse_session_fd(session), notices.bytes());
}

void Filesystem::drop_pages(Node node, const Extent& range) {
  notify(Notices().inode(node, range.offset, range.length));
}

bool Filesystem::store_pages(Node node, std::string_view bytes) {
  fuse_bufvec pages{.count = 1,
                    .buf = {{.size = bytes.size(), .mem = const_cast<char*>(bytes.data())}}};
  const std::shared_lock lock(notifying);
  return !stopping && fuse_lowlevel_notify_store(session, node, 0, &pages, FUSE_BUF_NO_SPLICE) == 0;
}

void Filesystem::stop_notifying() {
  stopping = true;
  const std::lock_guard lock(notifying);
  if (keeper != nullptr) keeper->stop_notifying();
}

double cache_seconds(Node node) {
  return node == kSnapshotsNode || is_snapshot_root(node) ? 0 : 365.0 * kDay;
}

fuse_lowlevel_ops filesystem_operations() {
  fuse_lowlevel_ops operations{};
  operations.init = initialize;
  add_reading_operations(operations);
  add_naming_operations(operations);
  add_writing_operations(operations);
  return operations;
}

Status apply_once(Filesystem& fs, std::vector<Change> changes) {
  ChangeTrace& trace = ServingLoop::request().trace;
  if (!trace.begun)
    TRY(TRY(fs.writer())->apply_together(std::move(changes), /*hold=*/false, &trace));
  return {};
}

Result<Inode> apply_to_inode(Filesystem& fs, std::vector<Change> changes, bool hold) {
  ChangeTrace& trace = ServingLoop::request().trace;
  if (!trace.begun) return TRY(fs.writer())->apply_together(std::move(changes), hold, &trace);
  const View view = fs.volume.reader().view();
  Inode inode = TRY(view.tree().inode(trace.ino));
  if (hold) view.hold(inode.ino);
  return inode;
}

struct stat attributes_of(const Inode& inode) {
  struct stat status {};
  status.st_ino = inode.ino;
  status.st_mode = inode.mode;
  status.st_nlink = inode.links;
  status.st_uid = inode.uid;
  status.st_gid = inode.gid;
  status.st_rdev = inode.device;
  status.st_size = static_cast<off_t>(inode.size);
  status.st_blksize = kPreferredIoBytes;
  status.st_blocks = static_cast<blkcnt_t>((inode.allocated + 511) / 512);
  status.st_atim = to_timespec(inode.atime);
  status.st_mtim = to_timespec(inode.mtime);
  status.st_ctim = to_timespec(inode.ctime);
  return status;
}

fuse_entry_param entry_of(const Filesystem& fs, const Inode& inode) {
  const double seconds = cache_seconds(inode.ino);
  return {inode.ino, 0, attributes_of(inode), seconds, std::min(seconds, fs.most_name_seconds)};
}

Status reply_entry(Filesystem& fs, fuse_req_t request, const Inode& inode) {
  const fuse_entry_param entry = entry_of(fs, inode);
  if (fuse_reply_entry(request, &entry) != 0) fs.release(inode.ino, 1);
  return {};
}

Status reply_attributes(fuse_req_t request, const Inode& inode) {
  const struct stat status = attributes_of(inode);
  fuse_reply_attr(request, &status, cache_seconds(inode.ino));
  return {};
}

Status reply_done(fuse_req_t request) {
  fuse_reply_err(request, 0);
  return {};
}

// Trouble underneath must not pass for an answer: a missing container is not a missing file.
void reply_error(fuse_req_t request, const Error& error) {
  const bool answer = is_plain(error) || error.code == ENOSPC || error.code == EDQUOT ||
                      error.code == EINVAL || error.code == EROFS;
  if (!answer) log_error(error.message);
  fuse_reply_err(request, ServingLoop::request().refusal = answer ? error.code : EIO);
}

}  // namespace packfs

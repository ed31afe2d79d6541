#include "packer/interchange/source_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kPieceBytes = kMiB;

Time to_time(timespec time) { return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)}; }

Failure cannot(std::string_view action) { return fail_errno(action, "it"); }

Failure changed_while_read() { return fail(EAGAIN, "it changed while it was read"); }

// Non-blocking, in case a FIFO has taken the name.
Descriptor open_at(int parent, const std::string& name, int flags) {
  flags |= O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  const int fd = openat(parent, name.c_str(), flags | O_NOATIME);
  return Descriptor(fd < 0 && errno == EPERM ? openat(parent, name.c_str(), flags) : fd);
}

}  // namespace

Result<SourceFile> SourceFile::examine(int parent, const ListedName& name, Depth depth) {
  SourceFile found;
  struct stat& status = found.status_;
  const bool opens = name.type == DT_DIR || (name.type == DT_REG && depth == Depth::kOpen);
  if (opens && !(found.file_ = open_at(parent, name.name, O_NOFOLLOW))) return cannot("open");
  if ((opens ? fstat(found.file_.get(), &status)
             : fstatat(parent, name.name.c_str(), &status, AT_SYMLINK_NOFOLLOW)) != 0) {
    return cannot("examine");
  }
  if (IFTODT(status.st_mode) != name.type) return changed_while_read();
  if (name.type == DT_LNK) {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(parent, name.name.c_str(), target.data(), target.size());
    if (size < 0) return cannot("read");
    found.target_.assign(target.data(), size);
  }
  if (depth != Depth::kNames) {
    TRY(found.read_xattrs(opens ? "" : fmt::format("/proc/self/fd/{}/{}", parent, name.name)));
  }
  const bool sparse = status.st_blocks * 512 < status.st_size;
  found.data_end_ = sparse ? 0 : found.size();
  return found;
}

Result<SourceFile> SourceFile::examine_top(const std::string& path, bool names_only) {
  SourceFile top;
  top.file_ = open_at(AT_FDCWD, path, O_DIRECTORY);
  if (!top.file_ || fstat(top.file_.get(), &top.status_) != 0) return fail_errno("open", path);
  if (!names_only) TRY(top.read_xattrs(""));
  return top;
}

Status SourceFile::open(int parent, const std::string& name) {
  if (file_ || whole_ || !S_ISREG(status_.st_mode)) return {};
  Descriptor opened = open_at(parent, name, O_NOFOLLOW);
  struct stat now {};
  if (!opened || fstat(opened.get(), &now) != 0) return cannot("open");
  TRY(check_unchanged(now));
  file_ = std::move(opened);
  return {};
}

Status SourceFile::read_xattrs(const std::string& path_if_closed) {
  const int fd = file_.get();
  const char* path = path_if_closed.c_str();
  const auto list = [&](char* into, size_t room) {
    return fd >= 0 ? flistxattr(fd, into, room) : llistxattr(path, into, room);
  };
  const ssize_t any = list(nullptr, 0);
  if (any == 0 || (any < 0 && errno == ENOTSUP)) return {};
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t listed = list(names.data(), names.size());
  if (listed < 0) return cannot("list the xattrs of");
  for (const std::string_view name : split(std::string_view(names).substr(0, listed), '\0')) {
    const ssize_t size = fd >= 0 ? fgetxattr(fd, name.data(), value.data(), value.size())
                                 : lgetxattr(path, name.data(), value.data(), value.size());
    if (size < 0) return cannot("read an xattr of");
    xattrs_.emplace(name, value.substr(0, size));
  }
  return {};
}

Item SourceFile::take_item(std::string path) {
  Item item{std::move(path), status_.st_mode, status_.st_uid, status_.st_gid};
  item.atime = to_time(status_.st_atim);
  item.mtime = to_time(status_.st_mtim);
  if (S_ISREG(item.mode)) item.size = size();
  if (S_ISCHR(item.mode) || S_ISBLK(item.mode)) item.device = status_.st_rdev;
  item.target = std::move(target_);
  item.xattrs = std::move(xattrs_);
  return item;
}

uint64_t SourceFile::bytes_held() const {
  uint64_t bytes = sizeof *this + target_.size() + (whole_ ? whole_->size() : 0);
  for (const auto& [name, value] : xattrs_) bytes += name.size() + value.size();
  return bytes;
}

Status SourceFile::check_unchanged(const struct stat& now) const {
  const auto marks = [](const struct stat& status) {
    return std::tuple(status.st_dev, status.st_ino, status.st_nlink, status.st_size,
                      to_time(status.st_mtim), to_time(status.st_ctim));
  };
  if (marks(now) != marks(status_)) return changed_while_read();
  return {};
}

Status SourceFile::check_unchanged(int parent, const std::string& name) const {
  struct stat now {};
  if (fstatat(parent, name.c_str(), &now, AT_SYMLINK_NOFOLLOW) != 0) return cannot("examine");
  return check_unchanged(now);
}

void SourceFile::find_data() {
  const off_t data = lseek(file_.get(), static_cast<off_t>(offset_), SEEK_DATA);
  if (data < 0 && errno == ENXIO) offset_ = size();
  const off_t hole = data < 0 ? -1 : lseek(file_.get(), data, SEEK_HOLE);
  // Where holes cannot be found, the zeros are read.
  if (hole > data) offset_ = std::min<uint64_t>(data, size());
  data_end_ = hole > data ? std::min<uint64_t>(hole, size()) : size();
}

Result<Piece> SourceFile::read(std::string& buffer) {
  if (whole_) {
    const uint64_t start = std::exchange(offset_, size());
    return Piece{start, std::string_view(*whole_).substr(start)};
  }
  if (offset_ == data_end_ && offset_ < size()) find_data();
  // One byte more at the end shows a file that is longer than it says, as those in /proc are.
  const uint64_t wanted = std::min(kPieceBytes, data_end_ - offset_);
  const uint64_t asked = wanted + (offset_ + wanted == size() ? 1 : 0);
  ssize_t got = 0;
  if (wanted > 0 || size() == 0) {
    if (buffer.size() < asked) buffer.resize(asked);
    got = TEMP_FAILURE_RETRY(pread(file_.get(), buffer.data(), asked, static_cast<off_t>(offset_)));
  }
  if (got < 0) return cannot("read");
  if (got > static_cast<ssize_t>(wanted) || (got == 0 && wanted > 0)) return changed_while_read();
  if (got == 0) {
    struct stat now {};
    if (fstat(file_.get(), &now) != 0) return cannot("examine");
    TRY(check_unchanged(now));
  }
  return Piece{std::exchange(offset_, offset_ + got), std::string_view(buffer).substr(0, got)};
}

Status SourceFile::read_ahead() {
  if (size() > kSmallBytes || data_end_ != size()) {
    posix_fadvise(file_.get(), 0, kPieceBytes, POSIX_FADV_WILLNEED);
    return {};
  }
  std::string whole;
  std::string buffer;
  for (Piece piece = TRY(read(buffer)); !piece.bytes.empty(); piece = TRY(read(buffer))) {
    whole += piece.bytes;
  }
  whole_ = std::move(whole);
  offset_ = 0;
  file_ = Descriptor();
  return {};
}

}  // namespace packfs

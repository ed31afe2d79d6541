#include "packer/interchange/directory_source.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.h"
#include "index/tree/tree.h"

namespace packfs {
namespace {

// A larger directory is sorted a part at a time.
constexpr size_t kMostNames = 200'000;
constexpr uint64_t kPieceBytes = kMiB;

Time to_time(timespec time) { return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)}; }

Failure cannot(std::string_view action) { return fail_errno(action, "it"); }

// Non-blocking, in case a FIFO has taken the name.
Descriptor open_at(int parent, const std::string& name, int flags) {
  flags |= O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  const int fd = openat(parent, name.c_str(), flags | O_NOATIME);
  return Descriptor(fd < 0 && errno == EPERM ? openat(parent, name.c_str(), flags) : fd);
}

// Of an open file or, if there is none, of the very name in `path`.
Status read_xattrs(int fd, const std::string& path, Item& item) {
  const auto list = [&](char* into, size_t room) {
    return fd >= 0 ? flistxattr(fd, into, room) : llistxattr(path.c_str(), into, room);
  };
  const ssize_t any = list(nullptr, 0);
  if (any == 0 || (any < 0 && errno == ENOTSUP)) return {};
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t listed = list(names.data(), names.size());
  if (listed < 0) return cannot("list the xattrs of");
  for (const std::string_view name : split(std::string_view(names).substr(0, listed), '\0')) {
    const ssize_t size = fd >= 0 ? fgetxattr(fd, name.data(), value.data(), value.size())
                                 : lgetxattr(path.c_str(), name.data(), value.data(), value.size());
    if (size < 0) return cannot("read an xattr of");
    item.xattrs.emplace(name, value.substr(0, size));
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<DirectorySource>> DirectorySource::open(const std::string& path,
                                                               WalkOptions options) {
  std::unique_ptr<DirectorySource> source(new DirectorySource(std::move(options)));
  Descriptor top = open_at(AT_FDCWD, path, O_DIRECTORY);
  if (!top || fstat(top.get(), &source->status_) != 0) return fail_errno("open", path);
  source->top_device_ = source->status_.st_dev;
  source->top_ = TRY(source->enter(std::move(top), ""));
  return source;
}

Status DirectorySource::list_more(Level& level) {
  while (!level.listed && level.names.size() < kMostNames) {
    errno = 0;
    const dirent* entry = readdir(level.stream.get());
    level.listed = entry == nullptr;
    if (level.listed && errno != 0) return cannot("list all of");
    if (level.listed) break;
    Name name{entry->d_type, entry->d_name};
    if (name.name == "." || name.name == "..") continue;
    struct stat status {};
    if (name.type == DT_UNKNOWN &&
        fstatat(dirfd(level.stream.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      name.type = IFTODT(status.st_mode);
    }
    level.names.push_back(std::move(name));
  }
  std::ranges::sort(level.names, std::greater(), [](const Name& name) {
    return std::pair(name.type == DT_DIR, std::string_view(name.name));
  });
  return {};
}

void DirectorySource::leave() {
  const Level left = std::move(levels_.back());
  levels_.pop_back();
  if (levels_.empty() || !left.may_go || !left.lost_entry) return;
  // It fails for one that is not empty, which is to stay.
  const std::string name(base_name(left.path));
  if (unlinkat(dirfd(levels_.back().stream.get()), name.c_str(), AT_REMOVEDIR) == 0) {
    levels_.back().lost_entry = true;
  }
}

Result<std::optional<Item>> DirectorySource::next() {
  file_ = Descriptor();
  first_of_links_ = false;
  if (top_) return std::exchange(top_, std::nullopt);
  while (!levels_.empty()) {
    Level& level = levels_.back();
    if (const Status listed = level.names.empty() ? list_more(level) : Status(); !listed) {
      return std::optional(Item{.path = level.path, .problem = listed.error().message});
    }
    if (level.names.empty()) {
      leave();
      continue;
    }
    const Name name = std::move(level.names.back());
    level.names.pop_back();
    const std::string path = join_path(level.path, name.name);
    if (options_.accepts && !options_.accepts(path, name.type == DT_DIR)) continue;
    ++items_;
    auto item = examine(dirfd(level.stream.get()), name, path);
    if (!item) return std::optional(Item{.path = path, .problem = item.error().message});
    if (*item) return item;
  }
  return std::optional<Item>();
}

Item DirectorySource::describe(const std::string& path) const {
  Item item{path, status_.st_mode, status_.st_uid, status_.st_gid};
  item.atime = to_time(status_.st_atim);
  item.mtime = to_time(status_.st_mtim);
  if (S_ISREG(item.mode)) item.size = status_.st_size;
  if (S_ISCHR(item.mode) || S_ISBLK(item.mode)) item.device = status_.st_rdev;
  return item;
}

Result<std::optional<Item>> DirectorySource::enter(Descriptor directory, const std::string& path) {
  Item item = describe(path);
  if (!options_.names_only) TRY(read_xattrs(directory.get(), "", item));
  Level level{{fdopendir(dup(directory.get())), closedir}, path};
  if (!level.stream) return cannot("list");
  level.listed = options_.one_file_system && status_.st_dev != top_device_;
  levels_.push_back(std::move(level));
  return std::optional(std::move(item));
}

Result<std::optional<Item>> DirectorySource::examine(int parent, const Name& name,
                                                     const std::string& path) {
  name_ = name.name;
  const bool opens = name.type == DT_DIR || (name.type == DT_REG && !options_.names_only);
  Descriptor opened = opens ? open_at(parent, name_, O_NOFOLLOW) : Descriptor();
  if (opens && !opened) return cannot("open");
  if ((opens ? fstat(opened.get(), &status_)
             : fstatat(parent, name_.c_str(), &status_, AT_SYMLINK_NOFOLLOW)) != 0) {
    return cannot("examine");
  }
  if (IFTODT(status_.st_mode) != name.type) return fail(EAGAIN, "it changed while it was read");
  const std::pair identity(status_.st_dev, status_.st_ino);
  if (name.type == DT_DIR) {
    if (std::ranges::count(options_.shunned, identity) > 0) return std::optional<Item>();
    return enter(std::move(opened), path);
  }

  Item item = describe(path);
  if (name.type == DT_LNK) {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(parent, name_.c_str(), target.data(), target.size());
    if (size < 0) return cannot("read");
    item.target.assign(target.data(), size);
  }
  if (!options_.names_only) {
    const std::string by_name = opens ? "" : fmt::format("/proc/self/fd/{}/{}", parent, name_);
    TRY(read_xattrs(opened.get(), by_name, item));
  }

  const Linked::Likeness likeness{item.mode, item.size, item.mtime};
  // Its number may have gone to another file since.
  if (linked_.contains(identity) && linked_[identity].likeness != likeness) linked_.erase(identity);
  // Looked up whatever its count of links, since `remove` lowers that.
  if (const auto first = linked_.find(identity); first != linked_.end()) {
    item.link_to = first->second.path;
    if (--first->second.names_left == 0) linked_.erase(first);
  } else if (status_.st_nlink > 1) {
    linked_[identity] = {path, status_.st_nlink - 1, likeness};
    first_of_links_ = true;
  }
  file_ = std::move(opened);
  offset_ = 0;
  const bool sparse = status_.st_blocks * 512 < status_.st_size;
  data_end_ = sparse ? 0 : item.size;
  return std::optional(std::move(item));
}

void DirectorySource::decline() {
  if (std::exchange(first_of_links_, false)) linked_.erase({status_.st_dev, status_.st_ino});
}

Status DirectorySource::check_unchanged(const struct stat& now) const {
  const auto marks = [](const struct stat& status) {
    return std::tuple(status.st_dev, status.st_ino, status.st_size, to_time(status.st_mtim),
                      to_time(status.st_ctim));
  };
  if (marks(now) != marks(status_)) return fail(EAGAIN, "it changed while it was read");
  return {};
}

Result<Piece> DirectorySource::read() {
  const auto size = static_cast<uint64_t>(status_.st_size);
  if (offset_ == data_end_ && offset_ < size) {
    const off_t data = lseek(file_.get(), static_cast<off_t>(offset_), SEEK_DATA);
    if (data < 0 && errno == ENXIO) offset_ = size;
    const off_t hole = data < 0 ? -1 : lseek(file_.get(), data, SEEK_HOLE);
    // Where holes cannot be found, the zeros are read.
    if (hole > data) offset_ = std::min<uint64_t>(data, size);
    data_end_ = hole > data ? std::min<uint64_t>(hole, size) : size;
  }
  // One byte more at the end shows a file that is longer than it says, as those in /proc are.
  const uint64_t wanted = std::min(kPieceBytes, data_end_ - offset_);
  const uint64_t asked = wanted + (offset_ + wanted == size ? 1 : 0);
  ssize_t got = 0;
  if (wanted > 0 || size == 0) {
    buffer_.resize(kPieceBytes + 1);
    got =
        TEMP_FAILURE_RETRY(pread(file_.get(), buffer_.data(), asked, static_cast<off_t>(offset_)));
  }
  if (got < 0) return cannot("read");
  if (got > static_cast<ssize_t>(wanted) || (got == 0 && wanted > 0)) {
    return fail(EAGAIN, "it changed while it was read");
  }
  if (got == 0) {
    struct stat now {};
    if (fstat(file_.get(), &now) != 0) return cannot("examine");
    TRY(check_unchanged(now));
  }
  return Piece{std::exchange(offset_, offset_ + got), std::string_view(buffer_).substr(0, got)};
}

Status DirectorySource::remove() {
  // The kernel refuses this lease while anybody has the file open for writing, and holds up those
  // who open it meanwhile. It tells us of them with a signal, so pick one that is ignored.
  if (file_ && fcntl(file_.get(), F_SETSIG, SIGURG) == 0 &&
      fcntl(file_.get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN) {
    return fail(EBUSY, "it is open for writing");
  }
  const Descriptor leased = std::move(file_);
  const int parent = dirfd(levels_.back().stream.get());
  struct stat now {};
  if (fstatat(parent, name_.c_str(), &now, AT_SYMLINK_NOFOLLOW) != 0) return cannot("examine");
  TRY(check_unchanged(now));
  if (unlinkat(parent, name_.c_str(), 0) != 0) return cannot("remove");
  levels_.back().lost_entry = true;
  return {};
}

}  // namespace packfs

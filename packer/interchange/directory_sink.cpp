// Writes a tree as it is. A folder stays private, and without its ACLs, until it is complete.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>

#include "base/text.h"
#include "index/tree/acl.h"
#include "packer/interchange/sink.h"

namespace packfs {
namespace {

// An open file or folder, or else a name in an open folder.
struct Place {
  int descriptor;
  const char* name = nullptr;

  int set_owner(uint32_t uid, uint32_t gid) const {
    return name == nullptr ? ::fchown(descriptor, uid, gid)
                           : ::fchownat(descriptor, name, uid, gid, AT_SYMLINK_NOFOLLOW);
  }
  int set_mode(uint32_t mode) const {
    return name == nullptr ? ::fchmod(descriptor, mode)
                           : ::fchmodat(descriptor, name, mode, AT_SYMLINK_NOFOLLOW);
  }
  int set_times(Time atime, Time mtime) const {
    const std::array<timespec, 2> times{
        {{atime.seconds, atime.nanos}, {mtime.seconds, mtime.nanos}}};
    return name == nullptr ? ::futimens(descriptor, times.data())
                           : ::utimensat(descriptor, name, times.data(), AT_SYMLINK_NOFOLLOW);
  }
  int set_xattr(const std::string& key, const std::string& value) const {
    if (name == nullptr) return ::fsetxattr(descriptor, key.c_str(), value.data(), value.size(), 0);
    const std::string path = fmt::format("/proc/self/fd/{}/{}", descriptor, name);
    return ::lsetxattr(path.c_str(), key.c_str(), value.data(), value.size(), 0);
  }
};

class DirectorySink final : public Sink {
 public:
  DirectorySink(Destination& top, Losses& losses) : top_(top), losses_(losses) {}

  Status add(const Item& item, const Body& body) override {
    if (item.path.empty()) return start(item);
    const std::string name(base_name(item.path));
    while (open_.back().path.size() > directory_of(item.path).size()) TRY(leave_folder());

    if (item.link_to) {
      if (::linkat(top_.descriptor(), item.link_to->c_str(), here(), name.c_str(), 0) == 0)
        return {};
      lose("hard links (written as copies)", item);
    }
    if (S_ISDIR(item.mode)) return enter_folder(item, name);
    if (S_ISREG(item.mode)) return add_file(item, name, body);
    if (S_ISLNK(item.mode)
            ? ::symlinkat(item.target.c_str(), here(), name.c_str()) == 0
            : ::mknodat(here(), name.c_str(), (item.mode & S_IFMT) | 0600, item.device) == 0) {
      set_attributes({here(), name.c_str()}, item);
    } else if (errno == EPERM || errno == ENOTSUP) {
      lose(S_ISLNK(item.mode) ? "symbolic links" : "special files", item);
    } else {
      return not_created(item);
    }
    return {};
  }

  Status finish(bool /*whole*/) override {
    while (open_.size() > 1) TRY(leave_folder());
    TRY(top_.publish());
    set_attributes({top_.descriptor()}, open_.back());
    return {};
  }

 private:
  int here() const { return open_.size() > 1 ? folder_.get() : top_.descriptor(); }

  Status start(const Item& top) {
    // A filesystem that has none of these fails harmlessly.
    ::fremovexattr(top_.descriptor(), kAccessAcl.data());
    ::fremovexattr(top_.descriptor(), kDefaultAcl.data());
    ::fchmod(top_.descriptor(), 0700);
    open_.push_back(top);
    return {};
  }

  Status enter_folder(const Item& item, const std::string& name) {
    if (::mkdirat(here(), name.c_str(), 0700) != 0) return not_created(item);
    folder_ = TRY(open_folder(name.c_str(), item));
    open_.push_back(item);
    return {};
  }

  // Only one folder is held open, as a tree can be deeper than the limit on descriptors.
  Status leave_folder() {
    Descriptor parent = TRY(open_folder("..", open_.back()));
    set_attributes({here()}, open_.back());
    open_.pop_back();
    folder_ = std::move(parent);
    return {};
  }

  Result<Descriptor> open_folder(const char* name, const Item& item) const {
    Descriptor folder(::openat(here(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!folder) return fail_errno("open", printable(shown(item)));
    return folder;
  }

  Status add_file(const Item& item, const std::string& name, const Body& body) {
    const Descriptor file(
        ::openat(here(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) return not_created(item);
    const bool ends_in_hole = item.size > (body.data.empty() ? 0 : body.data.back().until);
    if ((ends_in_hole || body.data.size() > 1) && ::ftruncate(file.get(), item.size) != 0) {
      const Failure failure = not_created(item);
      ::unlinkat(here(), name.c_str(), 0);
      return failure;
    }
    for (const Body::Range& range : body.data) {
      if (range.from > 0 && ::lseek(file.get(), range.from, SEEK_SET) < 0) {
        return fail_errno("write", printable(shown(item)));
      }
      TRY(body.copy(range, [&](auto bytes) { return write_all(file.get(), bytes, shown(item)); }));
    }
    set_attributes({file.get()}, item);
    return {};
  }

  // In this order, since a new owner clears set-id bits and capabilities, and a mode or an ACL can
  // take away the right to set xattrs.
  void set_attributes(Place place, const Item& item) {
    uint32_t mode = item.mode & ALLPERMS;
    if (place.set_owner(item.uid, item.gid) != 0) {
      lose("owners", item);
      if (!S_ISDIR(item.mode)) mode &= ~(S_ISUID | S_ISGID);
    }
    for (const bool acls : {false, true}) {
      for (const auto& [name, value] : item.xattrs) {
        if (acls != (name == kAccessAcl || name == kDefaultAcl)) continue;
        if (place.set_xattr(name, value) != 0) lose(acls ? "ACLs" : "xattrs", item);
      }
    }
    if (!S_ISLNK(item.mode) && place.set_mode(mode) != 0) lose("modes", item);
    if (place.set_times(item.atime, item.mtime) != 0) lose("times", item);
  }

  void lose(std::string_view what, const Item& item) {
    losses_.add(fmt::format("{}: {}", what, fail(errno).value().message), item.path);
  }

  // Some filesystems refuse certain names or sizes, or take two names for one.
  Failure not_created(const Item& item) const {
    const int code = errno;
    Error error = fail_errno("create", printable(shown(item))).value();
    for (const int of_this_item : {EEXIST, EINVAL, EILSEQ, ENAMETOOLONG, EFBIG}) {
      if (code == of_this_item) error.code = kLeftOut;
    }
    return fail(std::move(error));
  }

  std::string shown(const Item& item) const { return top_.path() + "/" + item.path; }

  Destination& top_;
  Losses& losses_;
  std::vector<Item> open_;  // from the top to the current folder
  Descriptor folder_;
};

}  // namespace

std::unique_ptr<Sink> directory_sink(Destination& folder, Losses& losses) {
  return std::make_unique<DirectorySink>(folder, losses);
}

}  // namespace packfs

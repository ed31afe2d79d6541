#include "packer/interchange/stored_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"

namespace packfs {
namespace {

class LocalFile final : public StoredFile {
 public:
  LocalFile(Descriptor file, uint64_t size) : file_(std::move(file)), size_(size) {}

  uint64_t size() const override { return size_; }

  Result<std::string> read(uint64_t offset, size_t count) override {
    std::string bytes(count, '\0');
    const ssize_t got =
        TEMP_FAILURE_RETRY(::pread(file_.get(), bytes.data(), count, static_cast<off_t>(offset)));
    if (got < 0) return fail(errno);
    bytes.resize(got);
    return bytes;
  }

 private:
  const Descriptor file_;
  const uint64_t size_;
};

class LocalFolder final : public StoredFolder {
 public:
  explicit LocalFolder(int descriptor) : descriptor_(descriptor) {}

  Result<std::shared_ptr<StoredFile>> open(const std::string& name) override {
    struct stat status {};
    if (::fstatat(descriptor_, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
      return fail_errno("open", printable(name));
    }
    if (!S_ISREG(status.st_mode)) return fail(EINVAL, "{} is not a regular file", printable(name));
    Descriptor file(
        ::openat(descriptor_, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file || ::fstat(file.get(), &status) != 0) return fail_errno("open", printable(name));
    return std::make_shared<LocalFile>(std::move(file), status.st_size);
  }

  // One that cannot be opened has no names, and is left for the walk of directories to report.
  Status each_name(const std::function<bool(const std::string&)>& visit) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(
        ::fdopendir(::openat(descriptor_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)), ::closedir);
    while (listing) {
      errno = 0;
      const dirent* entry = ::readdir(listing.get());
      if (entry == nullptr && errno != 0) return fail(errno);
      if (entry == nullptr || !visit(entry->d_name)) break;
    }
    return {};
  }

 private:
  const int descriptor_;
};

}  // namespace

std::unique_ptr<StoredFolder> local_folder(int descriptor) {
  return std::make_unique<LocalFolder>(descriptor);
}

Result<std::string_view> StoredStream::fill() {
  if (left_.length == 0) return std::string_view();
  buffer_ = TRY(file_->read(left_.offset, std::min(left_.length, 256 * kKiB)));
  left_ = {left_.offset + buffer_.size(), left_.length - buffer_.size()};
  meter_.count_read(buffer_.size());
  return std::string_view(buffer_);
}

}  // namespace packfs

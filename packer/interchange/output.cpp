#include "packer/interchange/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/disk.h"
#include "base/random.h"
#include "base/text.h"

namespace packfs {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kBufferBytes = 256 * kKiB;
constexpr const char* kMarker = "PACKFS-EXPORT-IS-INCOMPLETE";
constexpr int kNewFile = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
constexpr int kFolder = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

Failure in_the_way(const std::string& path) {
  return fail(EEXIST, "{} exists, and an export overwrites nothing; remove it or name another DEST",
              printable(path));
}

int rename_to_new(const char* from, const char* to) {
  if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  if (errno != EINVAL) return -1;
  // NFS and others do not know the flag.
  struct stat status {};
  if (::lstat(to, &status) != 0) return ::rename(from, to);
  errno = EEXIST;
  return -1;
}

}  // namespace

Status Output::write(std::string_view bytes) {
  size_ += bytes.size();
  if (buffer_.size() + bytes.size() > kBufferBytes) TRY(flush());
  if (bytes.size() > kBufferBytes) return write_all(file_.get(), bytes, name_);
  buffer_ += bytes;
  return {};
}

Status Output::flush() {
  TRY(write_all(file_.get(), buffer_, name_));
  buffer_.clear();
  return {};
}

Result<std::string> Output::read_back(uint64_t offset, size_t count) const {
  std::string bytes(count, '\0');
  errno = EIO;
  if (::pread(file_.get(), bytes.data(), count, offset) != static_cast<ssize_t>(count)) {
    return fail_errno("read", printable(name_));
  }
  return bytes;
}

Result<std::unique_ptr<Destination>> Destination::create(const std::string& path, Kind kind) {
  std::unique_ptr<Destination> destination(new Destination(path));
  std::string& name = destination->path_;
  if (name == "-") {
    name = "standard output";
    destination->descriptor_ = Descriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    return destination;
  }
  // With a slash after it, a symbolic link would be followed.
  while (name.size() > 1 && name.ends_with('/')) name.pop_back();
  struct stat status {};
  if (::lstat(name.c_str(), &status) != 0) {
    if (errno != ENOENT || name.empty()) return fail_errno("create", printable(name));
    TRY(destination->stage(kind));
  } else if (kind == Kind::kFolder && S_ISDIR(status.st_mode)) {
    TRY(destination->adopt_folder());
  } else {
    return in_the_way(name);
  }
  return destination;
}

Status Destination::stage(Kind kind) {
  constexpr size_t kKeptNameBytes = 200;
  const size_t name_at = path_.rfind('/') + 1;
  const std::string staged = fmt::format(
      "{}.partial-{:08x}", path_.substr(0, name_at + kKeptNameBytes), random_number() >> 32);
  if (kind == Kind::kFile) {
    descriptor_ = Descriptor(::open(staged.c_str(), kNewFile, 0666));
  } else if (::mkdir(staged.c_str(), 0777) == 0) {
    descriptor_ = Descriptor(::open(staged.c_str(), kFolder));
  }
  if (!descriptor_) return fail_errno("create", printable(path_));
  staged_ = staged;
  return {};
}

Status Destination::adopt_folder() {
  descriptor_ = Descriptor(::open(path_.c_str(), kFolder));
  if (!descriptor_) return fail_errno("open", printable(path_));
  std::error_code problem;
  for (fs::directory_iterator entry(path_, problem), end; entry != end; entry.increment(problem)) {
    if (entry->path().filename() != "lost+found") return in_the_way(path_);
  }
  if (problem) return fail(problem.value(), "cannot list {}", printable(path_));
  if (!Descriptor(::openat(descriptor(), kMarker, kNewFile, 0666))) {
    return fail_errno("write in", printable(path_));
  }
  marked_ = true;
  if (::fsync(descriptor()) != 0) return fail_errno("sync", printable(path_));
  return {};
}

Destination::~Destination() {
  std::error_code ignored;
  if (!staged_.empty()) fs::remove_all(staged_, ignored);
  if (!marked_) return;
  for (auto name = added_.rbegin(); name != added_.rend(); ++name) {
    ::unlinkat(descriptor(), name->c_str(), name->ends_with('/') ? AT_REMOVEDIR : 0);
  }
  fs::directory_iterator entry(path_, ignored);
  const bool only_marker = entry != fs::end(entry) && entry.increment(ignored) == fs::end(entry);
  if (only_marker) ::unlinkat(descriptor(), kMarker, 0);
}

Result<Output> Destination::add_file(const std::string& name) {
  for (size_t end = name.find('/'); end != std::string::npos; end = name.find('/', end + 1)) {
    const std::string folder = name.substr(0, end + 1);
    if (::mkdirat(descriptor(), folder.c_str(), 0777) == 0) added_.push_back(folder);
  }
  Descriptor file(::openat(descriptor(), name.c_str(), kNewFile, 0666));
  if (!file) return fail_errno("create", printable(path_ + "/" + name));
  added_.push_back(name);
  return Output(std::move(file), path_ + "/" + name);
}

Status Destination::publish() {
  if (staged_.empty() && !marked_) return {};
  if (::syncfs(descriptor()) != 0 || ::fsync(descriptor()) != 0) {
    return fail_errno("sync", printable(path_));
  }
  if (marked_ ? ::unlinkat(descriptor(), kMarker, 0) != 0
              : rename_to_new(staged_.c_str(), path_.c_str()) != 0) {
    return errno == EEXIST ? in_the_way(path_) : fail_errno("finish", printable(path_));
  }
  const Descriptor changed(
      ::open((marked_ ? path_ : parent_path(path_) + "/").c_str(), O_RDONLY | O_CLOEXEC));
  staged_.clear();
  marked_ = false;
  if (changed && ::fsync(changed.get()) != 0) return fail_errno("sync", printable(path_));
  return {};
}

}  // namespace packfs

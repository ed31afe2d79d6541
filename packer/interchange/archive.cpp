#include "packer/interchange/archive.h"

#include <fcntl.h>

#include "base/text.h"
#include "packer/interchange/archive_source.h"

namespace packfs {
namespace {

OpenedSource recognise(ArchiveFile file) {
  const int descriptor = file.descriptor.get();
  if (::fstat(descriptor, &file.status) != 0) return fail(errno);
  if (S_ISDIR(file.status.st_mode)) {
    if (auto har = TRY(open_har(file))) return har;
    return open_sequence_folder(file);
  }
  if (S_ISREG(file.status.st_mode)) file.start = ::lseek(descriptor, 0, SEEK_CUR);
  auto meter = std::make_unique<Meter>(file.options, file.size());
  auto bytes = std::make_unique<FileStream>(descriptor, file.start, *meter);
  bytes->interrupted = file.options.interrupted;
  const std::string_view start = TRY(bytes->peek());
  if (start.empty()) return fail(kDamaged, "it is empty");
  const auto open = starts_sequence_file(start) ? open_sequence_file : open_tar_or_zip;
  return open(std::move(file), std::move(meter), std::move(bytes));
}

}  // namespace

OpenedSource open_archive(const std::string& path, const ArchiveOptions& options) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail_errno("open", printable(path));
  return open_archive(file.get(), path, options);
}

OpenedSource open_archive(int descriptor, const std::string& name, const ArchiveOptions& options) {
  Descriptor own(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
  if (!own) return fail_errno("read", printable(name));
  auto source = recognise({std::move(own), printable(name), options});
  if (!source) source.error().message.insert(0, fmt::format("cannot read {}: ", printable(name)));
  return source;
}

}  // namespace packfs

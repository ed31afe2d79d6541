#include "packer/interchange/archive.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/text.h"
#include "packer/interchange/archive_source.h"
#include "packer/interchange/compressed_file.h"

namespace packfs {
namespace {

// Zips and 7zs are read from their end, so one that comes through a pipe is first copied.
Status make_seekable(ArchiveFile& file, Stream& pipe) {
  if (file.start) return {};
  if (!file.options.may_use_disk)
    return fail(ESPIPE, "a zip or a 7z from a pipe would lie on the disk unencrypted; name a file");
  const char* variable = std::getenv("TMPDIR");
  const std::string folder = variable != nullptr ? variable : "/var/tmp";
  Descriptor copy(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (!copy) return fail_errno("keep a copy of it in", folder);
  while (!TRY(pipe.at_end())) {
    TRY(write_all(copy.get(), TRY(pipe.take(UINT64_MAX)), "a copy of it in " + folder));
  }
  if (::fstat(copy.get(), &file.status) != 0) return fail(errno);
  file.descriptor = std::move(copy);
  file.start = 0;
  return {};
}

OpenedSource recognise_folder(ArchiveFile& file) {
  if (auto har = TRY(open_har(file))) return har;
  return open_sequence_folder(file);
}

// The formats that are read from start to end. For another it gives null, and takes nothing.
OpenedSource recognise_stream(ArchiveFile& file, std::unique_ptr<Meter>& meter,
                              std::unique_ptr<Stream>& bytes) {
  const std::string_view start = TRY(bytes->peek());
  if (start.empty()) return fail(kDamaged, "it is empty");
  if (starts_sequence_file(start)) {
    return open_sequence_file(std::move(file), std::move(meter), std::move(bytes));
  }
  if (!TRY(starts_tar(*bytes)) && !is_compressed_file(start)) return nullptr;
  return open_tar(std::move(file), std::move(meter), std::move(bytes));
}

OpenedSource recognise_stored(const StoredArchive& archive, const ArchiveOptions& options) {
  ArchiveFile file{Descriptor(), printable(archive.name), options};
  file.folder = archive.folder;
  file.status.st_mtim = {archive.mtime.seconds, archive.mtime.nanos};
  if (archive.folder) return recognise_folder(file);
  auto meter = std::make_unique<Meter>(options, archive.file->size());
  std::unique_ptr<Stream> bytes = std::make_unique<StoredStream>(archive.file, *meter);
  if (auto source = TRY(recognise_stream(file, meter, bytes))) return source;
  return fail(ENOTSUP,
              "it is not a tar or a SequenceFile, or its start is damaged; a zip or a 7z has to be "
              "downloaded first");
}

OpenedSource naming_the_archive(const std::string& name, OpenedSource source) {
  if (!source) source.error().message.insert(0, fmt::format("cannot read {}: ", printable(name)));
  return source;
}

OpenedSource recognise(ArchiveFile file) {
  const int descriptor = file.descriptor.get();
  if (::fstat(descriptor, &file.status) != 0) return fail(errno);
  if (S_ISDIR(file.status.st_mode)) {
    file.folder = local_folder(descriptor);
    return recognise_folder(file);
  }
  if (S_ISREG(file.status.st_mode)) file.start = ::lseek(descriptor, 0, SEEK_CUR);
  auto meter = std::make_unique<Meter>(file.options, file.size());
  auto from_descriptor = std::make_unique<FileStream>(descriptor, file.start, *meter);
  from_descriptor->interrupted = file.options.interrupted;
  std::unique_ptr<Stream> bytes = std::move(from_descriptor);
  if (auto source = TRY(recognise_stream(file, meter, bytes))) return source;
  const std::string_view start = TRY(bytes->peek());
  if (start.starts_with("7z\xbc\xaf\x27\x1c")) {
    TRY(make_seekable(file, *bytes));
    return open_seven_zip(std::move(file));
  }
  // Whatever else it starts with may be a program that extracts a zip.
  const bool starts_zip = start.starts_with("PK\3\4");
  // An endless pipe of something else must not fill the disk.
  if (!file.start && !start.starts_with("PK") && start.find("PK\3\4") == start.npos) {
    return unknown_format();
  }
  TRY(make_seekable(file, *bytes));
  if (auto zip = TRY(open_zip(file))) return zip;
  if (!starts_zip) return unknown_format();
  return fail(kDamaged, "it is truncated or damaged: the list of files that ends a zip is missing");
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
  return naming_the_archive(name, recognise({std::move(own), printable(name), options}));
}

OpenedSource open_archive(const StoredArchive& archive, const ArchiveOptions& options) {
  return naming_the_archive(archive.name, recognise_stored(archive, options));
}

}  // namespace packfs

#include "base/disk.h"

namespace packfs {

Result<std::string> Readable::read_exactly(uint64_t offset, size_t count) const {
  std::string bytes = TRY(read(offset, count));
  if (bytes.size() != count)
    return fail(kDamaged, "{} ends before byte {}", name(), offset + count);
  return bytes;
}

bool Disk::exists(const std::string& path) {
  return !open(path, OpenMode::kRead).failed_with(ENOENT);
}

Result<std::string> Disk::read_file(const std::string& path) {
  const auto file = TRY(open(path, OpenMode::kRead));
  return file->read(0, TRY(file->size()));
}

Status Disk::replace_file(const std::string& path, std::string_view bytes) {
  const std::string temporary = path + ".tmp";
  const auto file = TRY(open(temporary, OpenMode::kReplace));
  TRY(file->write(0, bytes));
  TRY(file->sync());
  TRY(rename(temporary, path, /*replace=*/true));
  return sync_directory(parent_path(path));
}

Status Disk::make_directories(const std::string& path) {
  if (exists(path)) return {};
  TRY(make_directories(parent_path(path)));
  TRY(make_directory(path));
  return sync_directory(parent_path(path));
}

uint64_t Disk::bytes_in(const std::string& directory) {
  uint64_t total = 0;
  if (const auto entries = list(directory)) {
    for (const DirectoryEntry& entry : *entries) total += entry.size;
  }
  return total;
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, slash == 0 ? 1 : slash));
}

}  // namespace packfs

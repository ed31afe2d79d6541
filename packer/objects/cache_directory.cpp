#include "packer/objects/cache_directory.h"

#include <algorithm>

#include "base/coding.h"

namespace packfs {
namespace {

constexpr std::string_view kSuffix = ".cached";
constexpr size_t kChecksumBytes = 8;
// The directory is measured each time that this share of the capacity has been written, which is
// also how far each further process can overfill it.
constexpr uint64_t kStepsPerCapacity = 16;

uint64_t cost_of(uint64_t file_bytes) {
  constexpr uint64_t kPageBytes = 4096;
  return (file_bytes / kPageBytes + 1) * kPageBytes;
}

}  // namespace

CacheDirectory::CacheDirectory(Disk& disk, std::string directory, uint64_t capacity_bytes)
    : disk_(disk), directory_(std::move(directory)), capacity_(capacity_bytes) {}

std::string CacheDirectory::path(const std::string& key) const {
  return fmt::format("{}/{}{}", directory_, key, kSuffix);
}

std::optional<std::string> CacheDirectory::get(const std::string& key) {
  auto bytes = disk_.read_file(path(key));
  if (!bytes || bytes->size() < kChecksumBytes) return std::nullopt;
  const uint64_t expected = Decoder(*bytes).fixed(kChecksumBytes);
  bytes->erase(0, kChecksumBytes);
  if (checksum(*bytes, checksum(key)) != expected) return std::nullopt;
  touch(key);
  return std::move(*bytes);
}

bool CacheDirectory::has(const std::string& key) {
  return disk_.open(path(key), OpenMode::kRead).has_value();
}

void CacheDirectory::put(const std::string& key, std::string_view value) {
  std::string bytes;
  put_fixed(bytes, checksum(value, checksum(key)), kChecksumBytes);
  bytes += value;
  if (!make_room(cost_of(bytes.size()))) return;
  const auto file = disk_.open(path(key), OpenMode::kReplace);
  if (file && (*file)->write(0, bytes)) {
    touch(key);
  } else {
    erase(key);
  }
}

void CacheDirectory::touch(const std::string& key) {
  const std::lock_guard lock(uses_mutex_);
  last_use_[key] = ++uses_;
}

void CacheDirectory::erase(const std::string& key) {
  std::ignore = disk_.remove(path(key));
  const std::lock_guard lock(uses_mutex_);
  last_use_.erase(key);
}

Status CacheDirectory::clear() {
  const auto files = disk_.list(directory_);
  if (files.failed_with(ENOENT)) return {};
  for (const DirectoryEntry& file : TRY(files)) {
    if (file.name.ends_with(kSuffix)) TRY(disk_.remove(directory_ + "/" + file.name));
  }
  return disk_.sync_directory(directory_);
}

bool CacheDirectory::make_room(uint64_t cost) {
  const auto shortfall = [&]() -> Result<uint64_t> {
    if (!disk_.exists(directory_)) TRY(disk_.make_directory(directory_));
    const DiskSpace space = TRY(disk_.space(directory_));
    const uint64_t needed = space.total_bytes / 10 + cost;
    return needed - std::min(needed, space.free_bytes);
  };
  const std::lock_guard lock(room_mutex_);
  const auto lacking = shortfall();
  if (!lacking) return false;
  if (*lacking > 0 || allowance_ < cost) {
    if (!trim(cost, *lacking) || allowance_ < cost || shortfall().value_or(1) > 0) return false;
  }
  allowance_ -= cost;
  return true;
}

// Files that this process has not used go first.
Status CacheDirectory::trim(uint64_t cost, uint64_t shortfall) {
  std::vector<DirectoryEntry> files = TRY(disk_.list(directory_));
  std::vector<std::tuple<uint64_t, std::string, uint64_t>> by_use;
  uint64_t used = 0;
  {
    const std::lock_guard lock(uses_mutex_);
    std::map<std::string, uint64_t> present;
    for (DirectoryEntry& file : files) {
      if (!file.name.ends_with(kSuffix)) continue;
      file.name.resize(file.name.size() - kSuffix.size());
      auto use = last_use_.extract(file.name);
      by_use.emplace_back(use ? use.mapped() : 0, std::move(file.name), cost_of(file.size));
      present.insert(std::move(use));
      used += cost_of(file.size);
    }
    last_use_ = std::move(present);
  }
  std::ranges::sort(by_use);
  allowance_ = std::min(capacity_, std::max(cost, capacity_ / kStepsPerCapacity));
  uint64_t target = capacity_ - allowance_;
  if (shortfall > 0)
    target = std::min(target, used - std::min(used, shortfall + used / kStepsPerCapacity));
  for (const auto& [use, key, bytes] : by_use) {
    if (used <= target) break;
    erase(key);
    used -= bytes;
  }
  return {};
}

}  // namespace packfs

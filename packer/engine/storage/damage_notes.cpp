#include "packer/engine/storage/damage_notes.h"

#include <algorithm>

#include "base/logging.h"
#include "base/text.h"

namespace packfs {

std::string DamageNotes::path_of(std::string subject) const {
  std::ranges::replace(subject, '/', '+');
  return fmt::format("{}/{}{}", directory_, kFilePrefix, subject);
}

void DamageNotes::add(const std::string& subject, std::string_view cause) {
  const std::string path = path_of(subject);
  const std::lock_guard lock(mutex_);
  if (unwritten_.contains(subject) || disk_.exists(path)) return;
  // The name is what counts, so a note that a crash cuts short is still one.
  const auto write = [&]() -> Status {
    const auto file = TRY(disk_.open(path, OpenMode::kUpdate));
    TRY(file->write(0, cause));
    TRY(file->sync());
    return disk_.sync_directory(directory_);
  };
  if (!write()) unwritten_[subject] = cause;
}

void DamageNotes::remove(const std::string& subject) {
  const std::lock_guard lock(mutex_);
  unwritten_.erase(subject);
  if (disk_.exists(path_of(subject))) log_failure(disk_.remove(path_of(subject)));
}

std::map<std::string, std::string> DamageNotes::all() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::string> notes = unwritten_;
  for (const DirectoryEntry& file :
       disk_.list(directory_).value_or(std::vector<DirectoryEntry>())) {
    if (!file.name.starts_with(kFilePrefix)) continue;
    std::string subject = file.name.substr(kFilePrefix.size());
    std::ranges::replace(subject, '+', '/');
    const std::string cause =
        file.size > 64 * kKiB ? "" : disk_.read_file(path_of(subject)).value_or("");
    notes.try_emplace(subject, cause.empty() || printable(cause) != cause
                                   ? printable(subject) + " is damaged"
                                   : cause);
  }
  return notes;
}

}  // namespace packfs

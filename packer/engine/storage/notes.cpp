#include "packer/engine/storage/notes.h"

#include <algorithm>

#include "base/logging.h"
#include "base/text.h"

namespace packfs {

bool Notes::is_note(std::string_view file_name) {
  const std::string_view kind = file_name.substr(0, file_name.find('-'));
  return kind != file_name && (kind == kDamaged || kind == kHealing || kind == kHealed);
}

std::string Notes::path_of(std::string subject) const {
  std::ranges::replace(subject, '/', '+');
  return fmt::format("{}/{}-{}", directory_, kind_, subject);
}

bool Notes::add(const std::string& subject, std::string_view text) {
  const std::string path = path_of(subject);
  const std::lock_guard lock(mutex_);
  if (unwritten_.contains(subject) || disk_.exists(path)) return false;
  // The name is what counts, so a note that a crash cuts short is still one.
  const auto write = [&]() -> Status {
    const auto file = TRY(disk_.open(path, OpenMode::kUpdate));
    TRY(file->write(0, text));
    TRY(file->sync());
    return disk_.sync_directory(directory_);
  };
  if (!write()) unwritten_[subject] = text;
  return true;
}

void Notes::remove(const std::string& subject) {
  const std::lock_guard lock(mutex_);
  unwritten_.erase(subject);
  if (disk_.exists(path_of(subject))) log_failure(disk_.remove(path_of(subject)));
}

std::map<std::string, std::string> Notes::all() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::string> notes = unwritten_;
  for (const DirectoryEntry& file :
       disk_.list(directory_).value_or(std::vector<DirectoryEntry>())) {
    if (!file.name.starts_with(kind_ + "-")) continue;
    std::string subject = file.name.substr(kind_.size() + 1);
    std::ranges::replace(subject, '+', '/');
    const std::string text =
        file.size > 64 * kKiB ? "" : disk_.read_file(path_of(subject)).value_or("");
    notes.try_emplace(subject, text.empty() || printable(text) != text
                                   ? printable(subject) + " is " + kind_
                                   : text);
  }
  return notes;
}

}  // namespace packfs

#include "packer/engine/storage/spare_settings.h"

#include "base/compression.h"
#include "packer/engine/storage/settings.h"

namespace packfs {

std::optional<SpareSettings> SpareSettings::read(Disk& disk, const std::string& path) {
  const auto spare =
      decode<SpareSettings>(decompress(disk.read_file(path).value_or(""), kMiB).value_or(""));
  return spare ? std::optional(*spare) : std::nullopt;
}

Status SpareSettings::write(Disk& disk, const std::string& path) const {
  return disk.replace_file(path, TRY(compress(encode(*this), 1)));
}

bool SpareSettings::shows_damage(std::string_view found, uint64_t found_written) const {
  if (found == text) return false;
  const bool same_size = found.size() == text.size();
  if (same_size && written != 0 && found_written == written) return true;
  if (text.starts_with(found) && !found.ends_with('\n') && found.size() + 1 < text.size())
    return true;
  const auto file = parse_settings_file(found);
  if (file.failed_with(ENOTSUP) || is_utf16(found)) return false;
  const SettingsFile own = parse_settings_file(text).value_or(SettingsFile{});
  if (file && file->store_id == own.store_id) return file->key_id != own.key_id;
  return same_size || text.starts_with(found) || !is_utf8(found) ||
         found.find('\0') != std::string_view::npos;
}

}  // namespace packfs

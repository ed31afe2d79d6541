#pragma once

#include "base/coding.h"
#include "base/disk.h"

namespace packfs {

// A checksummed copy of the settings file. People edit that file, so it can have no checksum
// itself, and a difference may be a change as well as damage.
struct SpareSettings {
  std::string text;
  uint64_t written = 0;  // Disk::last_written of the settings file when it had this text
  PACKFS_FIELDS(text, written)
  bool operator==(const SpareSettings&) const = default;

  // Nothing if it is missing or damaged.
  static std::optional<SpareSettings> read(Disk& disk, const std::string& path);
  Status write(Disk& disk, const std::string& path) const;

  // Whether a settings file with this text and time was damaged, and not edited. A mistake that
  // looks like a person's counts as an edit, so that its author is told of it.
  bool shows_damage(std::string_view found, uint64_t found_written) const;
};

}  // namespace packfs

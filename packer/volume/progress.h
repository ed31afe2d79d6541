#pragma once

#include <functional>
#include <string_view>

#include "packer/volume/volume.h"

namespace packfs {

// Told how far long work is, in bytes; a total of 0 is unknown. It may sleep to slow the work down.
// Its failure stops the work, which leaves the store sound.
using Progress = std::function<Status(std::string_view stage, uint64_t done, uint64_t total)>;

inline Status no_progress(std::string_view /*stage*/, uint64_t /*done*/, uint64_t /*total*/) {
  return {};
}

inline Result<Turn::Lock> take_turn(Volume& volume, const Progress& progress) {
  return volume.maintenance_turn().take([&] { return progress("waiting for other work", 0, 0); });
}

}  // namespace packfs

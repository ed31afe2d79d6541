#pragma once

#include <functional>
#include <string_view>

#include "base/progress.h"
#include "packer/engine/volume.h"

namespace packfs {

inline Result<MaintenanceLock::Lock> take_turn(Volume& volume, const Progress& progress) {
  return volume.maintenance_turn().take([&] { return progress("waiting for other work", 0, 0); });
}

}  // namespace packfs

#include "tools/client/nesting.h"

#include <sys/stat.h>

#include "base/text.h"
#include "fusefs/mounts/mountpoint.h"
#include "index/tree/tree.h"
#include "packer/engine/storage/store_directory.h"
#include "packer/objects/remote/connect.h"

namespace packfs {
namespace {

// The canonical path, if it is local and neither a store nor a mount yet.
std::optional<std::string> path_without_store(const std::string& typed) {
  if (typed.empty() || is_url(typed)) return std::nullopt;
  const auto path = canonical_path(typed);
  if (!path || find_mount(*path) || StoreDirectory(system_disk(), *path).is_store())
    return std::nullopt;
  return *path;
}

bool is_on_other_filesystem(std::string path, const std::string& mountpoint) {
  struct stat top {};
  struct stat nearest {};
  if (stat(mountpoint.c_str(), &top) != 0) return false;
  for (; path != mountpoint; path = parent_path(path)) {
    if (stat(path.c_str(), &nearest) == 0) return nearest.st_dev != top.st_dev;
  }
  return false;
}

}  // namespace

std::optional<PlaceInMount> place_in_mount(const std::string& typed) {
  const auto path = path_without_store(typed);
  if (!path) return std::nullopt;
  std::string innermost;
  for (const Mounted& mount : all_mounts()) {
    if (is_within(*path, mount.mountpoint) && mount.mountpoint.size() > innermost.size())
      innermost = mount.mountpoint;
  }
  if (innermost.empty() || is_on_other_filesystem(*path, innermost)) return std::nullopt;
  return PlaceInMount{innermost, path->substr(innermost.size() + 1)};
}

Status check_not_nested(const std::string& typed) {
  if (const auto place = place_in_mount(typed)) {
    return fail(EINVAL, "{} lies in the packfs mount {}; a new store needs a place outside it",
                printable(typed), printable(place->mountpoint));
  }
  for (std::string above = path_without_store(typed).value_or("/"); above != "/";) {
    above = parent_path(above);
    if (!StoreDirectory(system_disk(), above).read_settings()) continue;
    return fail(EINVAL,
                "{} lies in the directory of the store {}; name that, or a place outside it",
                printable(typed), printable(above));
  }
  return {};
}

}  // namespace packfs

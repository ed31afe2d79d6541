#include "tools/commands/support/browsing.h"

#include "fusefs/mounts/mountpoint.h"
#include "packer/history/when.h"

namespace packfs {
namespace {

Result<std::string> without_mountpoint(const std::string& path, const std::string& target) {
  if (!path.starts_with('/')) return path;
  const auto mount = find_mount(TRY(canonical_path(target)));
  if (!mount) return path;
  for (const std::string& prefix : {mount->mountpoint, target}) {
    if (is_within(path, prefix)) return path.substr(prefix.size());
  }
  return path;
}

Result<View> chosen_view(Volume& volume, const Arguments& arguments) {
  if (!arguments.has(kAsOf.name)) return volume.reader().view();
  return volume.reader().view_at(
      TRY(as_usage(resolve_when(*volume.state(), arguments.get(kAsOf.name), volume.now()))));
}

}  // namespace

Result<Browsed> browse(const Arguments& arguments, const std::string& path_argument) {
  const std::string target = arguments.get(kTarget.name);
  auto volume = TRY(open_reader(TRY(store_of(target))));
  std::string path =
      TRY(path_in_tree(TRY(without_mountpoint(arguments.get(path_argument), target))));
  FixedTree tree(*volume, TRY(chosen_view(*volume, arguments)));
  return Browsed{std::move(volume), std::move(tree), std::move(path)};
}

}  // namespace packfs

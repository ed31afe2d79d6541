#include "packer/integrity/salvage.h"

#include "index/tree/path.h"
#include "packer/integrity/salvage_tree.h"

namespace packfs {
namespace {

std::string salvage_path(const StoreDirectory& directory) {
  return fmt::format("{}/{}", directory.path(), StoreDirectory::kSalvage);
}
std::string rebuilt_path(const StoreDirectory& directory) {
  return salvage_path(directory) + "/rebuilt";
}
// Exists once the new store is whole, and names the folder for the old one.
std::string ready_path(const StoreDirectory& directory) {
  return salvage_path(directory) + "/ready";
}

Status remove_tree(Disk& disk, const std::string& path) {
  if (const auto entries = disk.list(path); entries && !disk.is_link(path)) {
    for (const DirectoryEntry& entry : *entries) TRY(remove_tree(disk, path + "/" + entry.name));
  }
  return disk.remove(path);
}

Status build(const StoreDirectory& old, const StoreKey::Pointer& key, const Clock& clock,
             const Progress& progress, RepairReport& report) {
  Disk& disk = old.disk();
  const StoreDirectory rebuilt(disk, rebuilt_path(old));
  const SettingsFile file = TRY(old.read_settings());
  TRY(disk.make_subdirectory(salvage_path(old)));
  TRY(disk.sync_directory(old.path()));
  TRY(remove_tree(disk, rebuilt.path()));
  for (const std::string& path :
       {rebuilt.path(), join_path(rebuilt.path(), container_format::kFolder),
        join_path(rebuilt.path(), container_format::kLeafFolder),
        join_path(rebuilt.path(), ParityStore::kFolder)}) {
    TRY(disk.make_subdirectory(path));
  }
  TRY(rebuilt.start_timeline(file, key, clock()));
  TRY(rebuilt.write_settings(TRY(old.settings_text())));

  const Overrides unlimited{{"quota-bytes", "0"}, {"quota-files", "0"}};
  Keyring keys;
  if (key) keys.remember(key);
  const auto volume = TRY(WritableVolume::open(
      rebuilt.path(), {.disk = &disk, .clock = clock, .overrides = unlimited, .keys = &keys}));
  const Safeguards safeguards(old, file, key);
  TRY(salvage_containers(*safeguards.local(), *volume, progress, report));
  if (const auto log = LogReader::open(
          disk, old.log_path(), {file.store_id, cipher_for(key, "log")}, 0, OpenMode::kRead)) {
    TRY(salvage_log(*log, *volume, report));
  }
  const Totals totals = TRY(volume->reader().view().tree().totals());
  report.actions.push_back(fmt::format("salvaged {} files from the containers", totals.files));
  TRY(volume->close());
  return disk.sync_directory(rebuilt.path());
}

// The timeline leaves first and arrives last, so a mixture of the two stores never opens.
Status swap(const StoreDirectory& directory, const std::string& aside) {
  Disk& disk = directory.disk();
  const std::vector<std::string> folders{
      run_format::kFolder,      "index", "log", ParityStore::kFolder, container_format::kLeafFolder,
      container_format::kFolder};
  const auto move = [&](const std::string& from, const std::string& to,
                        const std::string& name) -> Status {
    if (!disk.list(from + "/" + name)) return {};
    TRY(disk.rename(from + "/" + name, to + "/" + name, /*replace=*/true));
    TRY(disk.sync_directory(to));
    return disk.sync_directory(from);
  };
  const std::string rebuilt = rebuilt_path(directory);
  TRY(disk.make_subdirectory(aside));
  TRY(disk.sync_directory(parent_path(aside)));
  for (const std::string& name : folders) {
    if (disk.list(fmt::format("{}/{}", rebuilt, name))) TRY(move(directory.path(), aside, name));
  }
  for (auto name = folders.rbegin(); name != folders.rend(); ++name) {
    TRY(move(rebuilt, directory.path(), *name));
  }
  return {};
}

}  // namespace

bool salvage_is_unfinished(const StoreDirectory& directory) {
  Disk& disk = directory.disk();
  return disk.exists(ready_path(directory)) &&
         disk.list(rebuilt_path(directory) + "/" + run_format::kFolder);
}

Status salvage(const StoreDirectory& directory, const StoreKey::Pointer& key, const Clock& clock,
               const Progress& progress, RepairReport& report) {
  Disk& disk = directory.disk();
  if (!salvage_is_unfinished(directory)) {
    TRY(disk.remove(ready_path(directory)));
    TRY(build(directory, key, clock, progress, report));
    const Time now = clock();
    TRY(disk.replace_file(ready_path(directory),
                          fmt::format("old-{}.{:09}", now.seconds, now.nanos)));
  }
  const std::string folder = TRY(disk.read_file(ready_path(directory)));
  if (!is_name(folder)) return fail(kDamaged, "{} is damaged; remove it", ready_path(directory));
  const std::string aside = salvage_path(directory) + "/" + folder;
  TRY(swap(directory, aside));
  TRY(disk.remove(ready_path(directory)));
  report.actions.push_back(
      "files have the names they had when packed, so deleted files may be back; directory "
      "attributes, xattrs, nanoseconds and history are not recovered");
  report.actions.push_back("the old store is kept in " + aside);
  return remove_tree(disk, rebuilt_path(directory));
}

}  // namespace packfs

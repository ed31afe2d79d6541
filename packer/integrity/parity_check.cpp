#include "packer/integrity/parity_check.h"

#include "packer/integrity/set_aside.h"

namespace packfs {
namespace {

bool is_missing(ObjectStore& store, const std::string& name) {
  const auto object = store.open_uncached(name);
  return (object ? (*object)->size() : fail(object.error())).failed_with(ENOENT);
}

}  // namespace

Result<ParityReport> check_by_parity(Safeguards& safeguards, bool heals, const Progress& progress) {
  ParityStore& stored = *safeguards.places().back().parity;
  if (heals) TRY(safeguards.tend_key_files());
  std::vector<DirectoryEntry> objects;
  uint64_t total = 0;
  uint64_t done = 0;
  for (const std::string& folder : stored.folders()) {
    for (const DirectoryEntry& entry : TRY(stored.list(folder))) {
      objects.push_back({folder + "/" + entry.name, entry.size});
      total += entry.size;
    }
  }
  ParityReport report;
  // While it is kept up, parity comes after its object and goes before it. So this is a loss.
  for (const std::string& folder : stored.folders()) {
    if (stored.percent() == 0) break;
    const std::string parity = ParityStore::kFolder + "/" + folder;
    for (const DirectoryEntry& entry : TRY(stored.list(parity))) {
      const std::string name = folder + "/" + entry.name;
      if (is_missing(stored, name) && !is_missing(stored, parity + "/" + entry.name))
        report.damaged.push_back(name);
    }
  }
  for (const DirectoryEntry& object : objects) {
    const std::string& name = object.name;
    TRY(progress("checking parity", std::exchange(done, done + object.size), total));
    const auto wrong_bytes = stored.heal(name, [&](const Readable& right) -> Status {
      if (!heals) return {};
      TRY(set_aside(stored, name));
      return safeguards.replace(name, right);
    });
    // A writer has deleted it meanwhile.
    if (wrong_bytes.failed_with(ENOENT) || wrong_bytes.failed_with(ESTALE)) continue;
    ++report.objects;
    if (wrong_bytes.failed_with(kDamaged)) {
      report.damaged.push_back(name);
    } else if (wrong_bytes.failed_with(ENODATA)) {
      report.unprotected.push_back(name);
    } else if (TRY(wrong_bytes) > 0) {
      (heals ? report.healed : report.mendable).push_back(name);
      if (heals) safeguards.note_mended(name, *wrong_bytes);
    }
  }
  return report;
}

}  // namespace packfs

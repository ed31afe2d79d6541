#include "packer/integrity/repair.h"

#include <algorithm>

#include "packer/integrity/healing.h"
#include "packer/integrity/leaf_repair.h"
#include "packer/integrity/salvage.h"
#include "packer/integrity/set_aside.h"
#include "packer/integrity/timeline_repair.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/open.h"
#include "packer/replication/writer_lease.h"
#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

Status mend_leaves(WritableVolume& volume, const CheckReport& found, const Donor& donor,
                   const Progress& progress, RepairReport& report) {
  if (donor.store != nullptr) {
    if (const uint64_t leaves = TRY(recover_leaves(volume, *donor.store, progress)); leaves > 0)
      report.actions.push_back(fmt::format("took {} leaves from the copy", leaves));
  }
  auto objects = TRY(all_records<Container>(*volume.state(), keys::kLeafObjects));
  std::erase_if(objects, [&](auto& each) { return !found.damaged_containers.contains(each.id); });
  return repair_leaves(volume, objects, progress, report);
}

Result<std::vector<Container>> still_in_use(const State& state, const std::set<ContainerId>& ids) {
  auto containers = TRY(all_records<Container>(state, keys::kContainers));
  std::erase_if(containers, [&](const Container& each) { return !ids.contains(each.id); });
  return containers;
}

Status mend_containers(WritableVolume& volume, const CheckReport& found, const Donor& donor,
                       const Progress& progress, RepairReport& report) {
  const auto damaged = TRY(still_in_use(*volume.state(), found.damaged_containers));
  for (const Container& container : damaged)
    TRY(set_aside(volume.committed().store(), container_format::object_name(container)));
  if (donor.store != nullptr || donor.files != nullptr) {
    const Donated recovered = TRY(recover_contents(volume, damaged, donor, progress));
    report.actions.push_back(
        fmt::format("found {} of {} lost pieces of files ({})", recovered.contents,
                    recovered.contents + recovered.still_lost, format_size(recovered.bytes)));
  }
  for (const Container& container : TRY(still_in_use(*volume.state(), found.damaged_containers))) {
    RepackReport repacked;
    TRY(move_contents_out({volume, progress, repacked}, container));
    report.actions.push_back(fmt::format("moved {} out of {}", format_size(repacked.moved_bytes),
                                         container_format::object_name(container)));
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<WritableVolume>> open_repairing(const std::string& path,
                                                       VolumeOptions options,
                                                       const Progress& progress,
                                                       RepairReport& report, const Donor& donor) {
  {
    auto volume = open_writer(path, options);
    if (volume ? (*volume)->state()->rows().read_all().has_value() : !volume.failed_with(kDamaged))
      return volume;
  }
  const StoreDirectory directory(*options.disk,
                                 is_url(path) ? TRY(default_state_directory(path)) : path);
  {
    const StoreLock lock = TRY(directory.lock(options.holder));
    const auto lease = TRY(WriterLease::read(directory));
    // Salvage would see only the containers that wait in the state directory.
    const auto beyond_repair = [&] {
      return fail(
          kDamaged,
          "neither {} nor {} has a whole timeline. If only the first is damaged, move it aside and "
          "mount with -o take-over; else see 'Salvage' in the manual's page on remote stores",
          directory.path(), lease->url);
    };
    if (lease && !lease->held) return beyond_repair();
    if (!directory.disk().exists(directory.log_path())) {
      report.losses.push_back({"", "the log is gone, with any changes after the last commit"});
    }
    Safeguards safeguards(directory, TRY(directory.read_settings()));
    TRY(safeguards.unlock(*options.keys, path));
    // A state directory cannot tell what the remote store has got since the copy was made.
    Volume* const copy = lease ? nullptr : donor.store;
    if (salvage_is_unfinished(directory) ||
        !TRY(mend_timeline(directory, safeguards.key(), copy, options.clock(), report))) {
      if (lease) return beyond_repair();
      TRY(salvage(directory, safeguards.key(), options.clock, progress, report));
    }
  }
  options.skip_log_damage = true;
  auto volume = TRY(open_writer(path, options));
  if (const uint64_t lost = volume->lost_log_bytes(); lost > 0) {
    report.actions.emplace_back("passed over damage in the log; its files are kept as *.damaged");
    report.losses.push_back(
        {"", fmt::format("{} of the log could not be used: files changed after commit {} may be "
                         "missing, stale or incomplete",
                         format_size(lost), volume->state()->commit())});
  }
  TRY(volume->committer().seal());
  return volume;
}

Status repair(WritableVolume& volume, const Progress& progress, RepairReport& report,
              const Donor& donor) {
  const CheckReport found = TRY(check(volume, /*data=*/true, progress));
  for (const auto& [object, sentence] : found.healed) report.actions.push_back(sentence);
  if (found.damage.empty() && volume.committed().index_is_sound()) return {};
  {
    const auto lock = TRY(volume.maintainer().take(progress));
    if (found.timeline_damaged) {
      TRY(set_timeline_aside(volume.committed().store()));
      TRY(renew_timeline(volume, progress));
      report.actions.emplace_back("mended the timeline with a new checkpoint");
    }
    if (!volume.committed().index_is_sound()) {
      TRY(volume.tidy(progress));
      report.actions.emplace_back("rebuilt the index");
    }
    // First, since a container cannot be emptied of the files of a damaged leaf.
    TRY(mend_leaves(volume, found, donor, progress, report));
    TRY(mend_containers(volume, found, donor, progress, report));
  }
  std::ranges::copy(TRY(check(volume, /*data=*/true, progress)).damage,
                    back_inserter(report.losses));
  return {};
}

}  // namespace packfs

#include "packer/integrity/repair.h"

#include <algorithm>

#include "packer/engine/storage/object_listing.h"
#include "packer/integrity/leaf_repair.h"
#include "packer/integrity/salvage.h"
#include "packer/integrity/set_aside.h"
#include "packer/objects/local_store.h"
#include "packer/objects/remote/connect.h"
#include "packer/replication/open.h"
#include "packer/replication/writer_lease.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

constexpr uint64_t kRepairCacheBytes = 16 * kMiB;

Status set_timeline_aside(ObjectStore& store) {
  for (const DirectoryEntry& object : TRY(store.list(run_format::kFolder))) {
    TRY(set_aside(store, run_format::kFolder + "/" + object.name));
  }
  return {};
}

// Makes a store that does not open into one that does. It holds the store's lock.
class Mender {
 public:
  Mender(const StoreDirectory& directory, uint64_t store_id, Time now, RepairReport& report)
      : directory_(directory),
        store_(directory.disk(), directory.path()),
        store_id_(store_id),
        now_(now),
        report_(report) {}

  // Returns false if only salvage can help.
  Result<bool> mend() {
    const auto timeline = Timeline::open(store_, store_id_, cache_);
    if (!timeline && !timeline.failed_with(kDamaged)) return fail(timeline.error());
    Result<Head> head = timeline && timeline->read_all() ? load_head(*timeline) : fail(kDamaged);
    if (const auto state = state_from_index()) {
      if (!head || TRY(load_head(*state)).commit.number > head->commit.number) {
        head = TRY(write_checkpoint_of(*state));
        report_.actions.emplace_back("mended the timeline from the index");
      }
    }
    if (!head) return false;

    TRY(Log::create(directory_.disk(), directory_.log_path()));
    const LogReader log = TRY(LogReader::open(directory_.disk(), directory_.log_path(), store_id_,
                                              head->log_position, OpenMode::kRead));
    for (const auto& [name, bytes] : TRY(list_objects(store_))) {
      if (name.generation <= head->commit.number) continue;
      // A later container, and no log that leads to it: its commit is lost. A leaf object holds no
      // file's bytes, and is no reason for salvage.
      if (!holds_leaves(name.id) && !log.segments().contains(head->log_position)) return false;
      TRY(set_aside(store_, container_format::object_name(name)));
    }
    return true;
  }

 private:
  // The index, with the later commits that can still be read. Null if it is not whole.
  std::shared_ptr<Overlay> state_from_index() {
    if (!directory_.claim_index()) return nullptr;
    const auto index = Index::open(directory_.disk(), directory_.index_path(), kRepairCacheBytes);
    if (!index) return nullptr;
    auto state = std::make_shared<Overlay>((*index)->snapshot());
    const auto head = load_head(*state);
    const auto ranges = Timeline::list(store_);
    if (!head || head->store_id != store_id_ || !ranges || !state->read_all()) return nullptr;
    CommitNumber next = head->commit.number + 1;
    for (const run_format::Range range : *ranges) {
      if (range.is_checkpoint() || range.first > next || range.last < next) continue;
      const auto run = Run::open(store_, range, cache_);
      if (!run || !(*run)->verify()) continue;
      const auto edits = (*run)->seek({}, {});
      Result<bool> more;
      while ((more = edits->next()) && *more) {
        state->put(std::string(edits->key()), std::string(edits->value()));
      }
      if (!more) return nullptr;
      next = range.last + 1;
    }
    return state;
  }

  // Numbered above every commit in the store, it covers the damaged ones.
  Result<Head> write_checkpoint_of(Overlay& state) {
    Head head = TRY(load_head(state));
    const CommitNumber known = head.commit.number;
    CommitNumber newest = known;
    for (const run_format::Range range : TRY(Timeline::list(store_)))
      newest = std::max(newest, range.last);
    TRY(set_timeline_aside(store_));
    Head next = head;
    next.commit = {newest + 1, checksum(encode(now_), head.commit.hash),
                   std::max(now_, head.commit.time), CommitKind::kRepair};
    state.put(std::string(keys::kHead), encode(next));
    state.put(commit_key(next.commit.number), encode(next.commit));
    TRY(Run::write(store_, {store_id_, {0, next.commit.number}, 0, next.commit.hash},
                   *state.seek({}, {}), cache_));
    return head;
  }

  const StoreDirectory& directory_;
  LocalStore store_;
  const uint64_t store_id_;
  const Time now_;
  RepairReport& report_;
  const std::shared_ptr<RunCache> cache_ = std::make_shared<RunCache>(kRepairCacheBytes);
};

}  // namespace

Result<std::unique_ptr<WritableVolume>> open_repairing(const std::string& path,
                                                       VolumeOptions options,
                                                       const Progress& progress,
                                                       RepairReport& report) {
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
    const uint64_t store_id = TRY(directory.read_settings()).store_id;
    if (!directory.disk().exists(directory.log_path())) {
      report.losses.push_back({"", "the log is gone, with any changes after the last commit"});
    }
    if (salvage_is_unfinished(directory) ||
        !TRY(Mender(directory, store_id, options.clock(), report).mend())) {
      if (lease) return beyond_repair();
      TRY(salvage(directory, options.clock, progress, report));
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

Status repair(WritableVolume& volume, const Progress& progress, RepairReport& report) {
  const CheckReport found = TRY(check(volume, /*data=*/true, progress));
  if (found.damage.empty() && volume.committed().index_is_sound()) return {};
  {
    const auto lock = TRY(volume.maintainer().take(progress));
    ObjectStore& store = volume.committed().store();
    if (found.timeline_damaged) {
      TRY(set_timeline_aside(store));
      TRY(volume.committer().commit(CommitKind::kRepair, [](CommitBuilder& commit) {
        commit.force();
        return Status();
      }));
      TRY(write_checkpoint(volume, progress));
      report.actions.emplace_back("mended the timeline with a new checkpoint");
    }
    if (!volume.committed().index_is_sound()) {
      TRY(volume.tidy(progress));
      report.actions.emplace_back("rebuilt the index");
    }
    // First, since a container cannot be emptied of the files of a damaged leaf.
    auto leaf_objects = TRY(all_records<Container>(*volume.state(), keys::kLeafObjects));
    std::erase_if(leaf_objects,
                  [&](auto& each) { return !found.damaged_containers.contains(each.id); });
    TRY(repair_leaves(volume, leaf_objects, progress, report));
    for (const ContainerId id : found.damaged_containers) {
      const auto container = TRY(find_record<Container>(*volume.state(), container_key(id)));
      if (!container || holds_leaves(id)) continue;
      const std::string name = container_format::object_name(*container);
      TRY(set_aside(store, name));
      RepackReport repacked;
      TRY(run_job({volume, progress, repacked},
                  {RepackJob::Reason::kDead, {*container}, container->archived}));
      report.actions.push_back(
          fmt::format("moved {} out of {}", format_size(repacked.moved_bytes), name));
    }
  }
  std::ranges::copy(TRY(check(volume, /*data=*/true, progress)).damage,
                    back_inserter(report.losses));
  return {};
}

}  // namespace packfs

#include "packer/integrity/timeline_repair.h"

#include <algorithm>

#include "packer/engine/storage/object_listing.h"
#include "packer/integrity/set_aside.h"

namespace packfs {
namespace {

constexpr uint64_t kRepairCacheBytes = 16 * kMiB;

class Mender {
 public:
  Mender(const StoreDirectory& directory, const SettingsFile& file, const StoreKey::Pointer& key,
         Time now, RepairReport& report)
      : directory_(directory),
        safeguards_(directory, file, key),
        store_id_(file.store_id),
        now_(now),
        report_(report) {}

  Result<bool> mend(Volume* copy) {
    const auto timeline = Timeline::open(store_, store_id_, cache_);
    if (!timeline && !timeline.failed_with(kDamaged)) return fail(timeline.error());
    Result<Head> head = timeline && timeline->read_all() ? load_head(*timeline) : fail(kDamaged);
    if (const auto state = state_from_index()) {
      if (!head || TRY(load_head(*state)).commit.number > head->commit.number) {
        head = TRY(write_checkpoint_of(*state));
        report_.actions.emplace_back("mended the timeline from the index");
      }
    }
    if (const auto state = head || copy == nullptr ? nullptr : state_from_copy(*copy->state()))
      head = take_unless_files_are_newer(*state);
    if (!head && !head.failed_with(kDamaged)) return fail(head.error());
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
  std::shared_ptr<Overlay> state_from_index() {
    if (!directory_.claim_index()) return nullptr;
    const auto index = Index::open(directory_.disk(), directory_.index_path(), kRepairCacheBytes,
                                   cipher_for(safeguards_.key(), "index"));
    return index ? with_later_commits((*index)->snapshot()) : nullptr;
  }

  Result<Head> take_unless_files_are_newer(Overlay& state) {
    const CommitNumber last = TRY(load_head(state)).commit.number;
    for (const auto& [name, bytes] : TRY(list_objects(store_))) {
      if (name.generation > last) return fail(kDamaged);
    }
    const auto ranges = TRY(Timeline::list(store_));
    if (ranges.empty() || std::ranges::max(ranges, {}, &run_format::Range::last).last > last) {
      report_.losses.push_back(
          {"", fmt::format("the store is back at commit {}: any later deletes, renames, snapshots "
                           "and erasures are undone",
                           last)});
    }
    report_.actions.emplace_back("mended the timeline from the copy");
    return write_checkpoint_of(state);
  }

  // Null if the copy is ahead, or what is left of the timeline shows that it has gone its own way.
  std::shared_ptr<Overlay> state_from_copy(const State& copy) {
    const Commit& last = copy.head().commit;
    const auto ranges = Timeline::list(store_).value_or(std::vector<run_format::Range>());
    if (!ranges.empty() &&
        std::ranges::max(ranges, {}, &run_format::Range::last).last < last.number)
      return nullptr;
    for (const run_format::Range range : ranges) {
      const auto run = Run::open(store_, range, cache_);
      if (!run) continue;
      const auto ours = find_record<Commit>(Timeline({*run}), commit_key(last.number));
      if ((range.first == last.number + 1 && (*run)->identity().parent_hash != last.hash) ||
          (ours && *ours && (*ours)->hash != last.hash))
        return nullptr;
    }
    return with_later_commits(std::make_shared<Timeline>(copy.timeline()));
  }

  // As many as can still be read. Null if `base` is not whole.
  std::shared_ptr<Overlay> with_later_commits(std::shared_ptr<const Table> base) {
    auto state = std::make_shared<Overlay>(std::move(base));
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
  const Safeguards safeguards_;
  ObjectStore& store_ = *safeguards_.local();
  const uint64_t store_id_;
  const Time now_;
  RepairReport& report_;
  const std::shared_ptr<RunCache> cache_ = std::make_shared<RunCache>(kRepairCacheBytes);
};

}  // namespace

Result<bool> mend_timeline(const StoreDirectory& directory, const StoreKey::Pointer& key,
                           Volume* copy, Time now, RepairReport& report) {
  return Mender(directory, TRY(directory.read_settings()), key, now, report).mend(copy);
}

}  // namespace packfs

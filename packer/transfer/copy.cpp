#include "packer/transfer/copy.h"

#include <algorithm>

#include "packer/engine/storage/container_check.h"
#include "packer/engine/storage/object_listing.h"
#include "packer/replication/mirror.h"
#include "packer/replication/open.h"
#include "packer/transfer/replica.h"

namespace packfs {
namespace {

class Copier {
 public:
  Copier(const std::string& name, Replica& destination, bool verify, const Progress& progress,
         CopyReport& report)
      : name_(name),
        destination_(destination),
        store_(destination.store()),
        verify_(verify),
        progress_(progress),
        report_(report) {}

  Status run(Volume& source, const ReplicaPlan& plan) {
    const State::Pointer state = source.committed().state();
    const auto held = TRY(containers_held(state->timeline()));
    TRY(remove_unfinished_objects(store_, {}));
    TRY(store_.remove_unfinished(run_format::kFolder, any_upload));

    std::map<std::string, uint64_t> others;
    for (const auto& [name, bytes] : TRY(list_objects(store_)))
      others[container_format::object_name(name)] = bytes;
    std::vector<Container> lacking;
    uint64_t total = report_.bytes;
    for (const Container& container : TRY(all_objects(*state))) {
      const std::string name = container_format::object_name(container);
      const auto known = held.find(name);
      if (known != held.end() && known->second != container.seek_table_hash)
        return copy_has_diverged(name_);
      const auto listed = others.extract(name);
      if (!verify_ && known != held.end() && listed && listed.mapped() == container.stored_bytes)
        continue;
      lacking.push_back(container);
      total += container.stored_bytes;
    }
    for (const Container& container : lacking) {
      TRY(progress_("copying", report_.bytes, total));
      TRY(send(source.committed().store(), container));
    }

    const Head& head = state->head();
    std::vector<std::string> needless = TRY(destination_.mark(state->commit(), head.commit.hash));
    const auto send_runs = [&](bool in_use) {
      return mirror_timeline(state->timeline(), store_, in_use);
    };
    std::ranges::move(
        TRY(destination_.commit(plan, std::max(head.next_container, head.next_content), send_runs)),
        back_inserter(needless));
    TRY(destination_.confirm());
    for (const auto& [name, size] : others) needless.push_back(name);
    for (const std::string& name : needless) TRY(store_.remove(name));
    // Each time, since a copy that was interrupted may have got this far.
    if (TRY(load_erasure(*state)).commit > 0) TRY(destination_.drop_erased());
    report_.removed = std::ranges::count_if(
        others, [](const auto& each) { return each.first.starts_with(container_format::kFolder); });
    report_.commit = state->commit();
    return {};
  }

 private:
  // The seek tables' hashes of those in its last commit, by name.
  Result<std::map<std::string, uint64_t>> containers_held(const Timeline& source) const {
    std::map<std::string, uint64_t> held;
    const auto last = TRY(last_commit_in(store_));
    if (!last) {
      if (!TRY(destination_.begin(TRY(load_head(source)).store_id)))
        return copy_has_diverged(name_);
      return held;
    }
    const Lineage lineage = TRY(lineage_of(*last, source));
    if (lineage == Lineage::kOther ||
        (lineage == Lineage::kForgotten && !destination_.is_marked(last->range.last, last->hash))) {
      return copy_has_diverged(name_);
    }
    const Timeline timeline =
        TRY(Timeline::open(store_, last->store_id, std::make_shared<RunCache>(kMiB)));
    for (const Container& container : TRY(all_objects(timeline))) {
      held[container_format::object_name(container)] = container.seek_table_hash;
    }
    return held;
  }

  // Reading `object` gives the right bytes afterwards, if its parity can.
  static Status check_source(const std::shared_ptr<const Readable>& object,
                             const Container& container) {
    Status sound = check_container(object, container, /*data=*/true);
    if (!sound.failed_with(kDamaged)) return sound;
    return fail(kDamaged, "{}; run 'packfs repair' on the source first", sound.error().message);
  }

  Status take_back(const std::string& name) {
    TRY(destination_.confirm());
    return store_.remove(name);
  }

  // Leaves nothing that is damaged.
  Status transfer(const Readable& object, const Container& container) {
    const std::string name = container_format::object_name(container);
    TRY(store_.copy_in(object, name));
    Status arrived = check_container(store_, container, /*data=*/true);
    if (arrived.failed_with(kDamaged)) TRY(take_back(name));
    return arrived;
  }

  Status send(ObjectStore& source, const Container& container) {
    const std::string name = container_format::object_name(container);
    Status there = check_container(store_, container, /*data=*/true);
    if (!there.failed_with(kDamaged) && !there.failed_with(ENOENT)) return there;
    const auto object = TRY(source.open_uncached(name));
    if (there.failed_with(kDamaged)) {
      TRY(check_source(object, container));  // a damaged copy is better than none
      TRY(take_back(name));
    }
    // The source is checked only if what arrives is bad, which spares reading it twice.
    Status arrived = transfer(*object, container);
    if (arrived.failed_with(kDamaged)) {
      TRY(check_source(object, container));
      arrived = transfer(*object, container);
    }
    TRY(arrived);
    if (!holds_leaves(container.id)) ++report_.containers;
    report_.bytes += container.stored_bytes;
    return {};
  }

  const std::string& name_;
  Replica& destination_;
  ObjectStore& store_;
  const bool verify_;
  const Progress& progress_;
  CopyReport& report_;
};

// An earlier copy stays encrypted as it is. A new one is as `new_key` says, or else as the source.
Result<ReplicaPlan> plan_replica(Volume& source, const std::string& destination,
                                 const VolumeOptions& options) {
  const Safeguards& ours = source.safeguards();
  const std::string settings = TRY(source.backend().settings_text());
  const auto earlier = open_without_key(destination, {.disk = options.disk});
  if (!earlier && !earlier.failed_with(ENOENT)) return fail(earlier.error());
  if (const NewKey* fresh = options.new_key; !earlier && fresh != nullptr)
    return ReplicaPlan{with_key_id(settings, fresh->key->id()), fresh->key, fresh->files};
  if (earlier && earlier->file.store_id != source.state()->head().store_id)
    return copy_has_diverged(destination);
  if (!earlier || earlier->file.key_id == (ours.key() ? ours.key()->id() : 0)) {
    if (options.new_key != nullptr)
      return fail(EEXIST,
                  "{} is a copy already, which keeps its key or stays plain; copy to a new place",
                  destination);
    ReplicaPlan plan{settings, ours.key()};
    const auto& place = source.backend().has_log() ? ours.places().front() : ours.places().back();
    if (ours.key()) plan.key_files = TRY(read_key_files(*place.parity));
    // Better the old ones than none.
    if (plan.key_files && plan.key_files->empty()) plan.key_files.reset();
    return plan;
  }
  if (earlier->file.key_id == 0)
    return fail(EEXIST, "{} is not encrypted, though the source is; copy to a new place",
                destination);
  const KeyFiles theirs = TRY(read_key_files(*earlier->safeguards->places().back().parity));
  for (const auto& [name, bytes] :
       options.new_key != nullptr ? options.new_key->files : KeyFiles()) {
    if (!theirs.contains(name))
      return fail(EEXIST, "{} is a copy already, and has no key '{}'; add it with 'packfs key add'",
                  destination, name);
  }
  TRY(earlier->unlock(*options.keys));
  return ReplicaPlan{with_key_id(settings, earlier->file.key_id), earlier->safeguards->key()};
}

}  // namespace

Result<CopyReport> copy_store(const std::string& source, const std::string& destination,
                              bool verify, const VolumeOptions& options, const Progress& progress) {
  VolumeOptions reading = options;
  reading.committed_only = true;
  auto volume = TRY(open_reader(source, reading));
  ReplicaPlan plan = TRY(plan_replica(*volume, destination, options));
  const auto held = TRY(hold_destination(destination, plan, options));
  CopyReport report;
  Status copied;
  // The source's writer may delete a container before we get to it. Then a later commit has its
  // contents in another, and what was copied so far is not sent again.
  while (!(copied = Copier(destination, *held, verify, progress, report).run(*volume, plan))) {
    if (!copied.failed_with(ENOENT) && !copied.failed_with(ESTALE)) break;
    auto newer = open_reader(source, reading);
    if (!newer || (*newer)->state()->commit() == volume->state()->commit()) break;
    volume = std::move(*newer);
    // The later commit may need a later format.
    plan.settings = TRY(volume->backend().settings_text());
    if (plan.key) plan.settings = with_key_id(plan.settings, plan.key->id());
  }
  const Status released = held->release();
  TRY(copied);
  TRY(released);
  return report;
}

}  // namespace packfs

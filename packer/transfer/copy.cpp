#include "packer/transfer/copy.h"

#include <algorithm>

#include "packer/engine/storage/container_check.h"
#include "packer/engine/storage/object_listing.h"
#include "packer/replication/mirror.h"
#include "packer/replication/open.h"
#include "packer/replication/remote_store.h"
#include "packer/transfer/replica.h"

namespace packfs {
namespace {

std::string copied_name(CommitNumber number, uint64_t hash) {
  return fmt::format("{}/{:010}-{:016x}", kCopiedFolder, number, hash);
}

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

  Status run(Volume& source) {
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
      if (known != held.end() && known->second != container.seek_table_hash) return diverged();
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

    const std::string mark = copied_name(state->commit(), state->head().commit.hash);
    if (const Status put = put_object(store_, mark, ""); !put.failed_with(EEXIST)) TRY(put);
    std::vector<std::string> needless =
        TRY(destination_.commit(state->timeline(), TRY(source.backend().settings_text())));
    for (const DirectoryEntry& object : TRY(store_.list(kCopiedFolder))) {
      if (kCopiedFolder + "/" + object.name != mark)
        needless.push_back(kCopiedFolder + "/" + object.name);
    }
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
  Failure diverged() const {
    return fail(EEXIST, "{} is another store, or has commits of its own; copy to a new place",
                name_);
  }

  // The seek tables' hashes of those in its last commit, by name.
  Result<std::map<std::string, uint64_t>> containers_held(const Timeline& source) const {
    std::map<std::string, uint64_t> held;
    const auto last = TRY(last_commit_in(store_));
    if (!last) {
      // Containers with no timeline are from a first copy that stopped, or all that is left of a
      // store.
      const std::string begun =
          fmt::format("{}/begun-{:016x}", kCopiedFolder, TRY(load_head(source)).store_id);
      if (store_.open_uncached(begun)) return held;
      if (!TRY(store_.list(container_format::kFolder)).empty()) return diverged();
      TRY(put_object(store_, begun, ""));
      return held;
    }
    const Lineage lineage = TRY(lineage_of(*last, source));
    if (lineage == Lineage::kOther ||
        (lineage == Lineage::kForgotten &&
         !store_.open_uncached(copied_name(last->range.last, last->hash)))) {
      return diverged();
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
    TRY(copy_object(object, store_, name));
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

}  // namespace

Result<CopyReport> copy_store(const std::string& source, const std::string& destination,
                              bool verify, const VolumeOptions& options, const Progress& progress) {
  VolumeOptions reading = options;
  reading.committed_only = true;
  auto volume = TRY(open_reader(source, reading));
  const auto held =
      TRY(hold_destination(destination, TRY(volume->backend().settings_text()), options));
  CopyReport report;
  Status copied;
  // The source's writer may delete a container before we get to it. Then a later commit has its
  // contents in another, and what was copied so far is not sent again.
  while (!(copied = Copier(destination, *held, verify, progress, report).run(*volume))) {
    if (!copied.failed_with(ENOENT) && !copied.failed_with(ESTALE)) break;
    auto newer = open_reader(source, reading);
    if (!newer || (*newer)->state()->commit() == volume->state()->commit()) break;
    volume = std::move(*newer);
  }
  const Status released = held->release();
  TRY(copied);
  TRY(released);
  return report;
}

}  // namespace packfs

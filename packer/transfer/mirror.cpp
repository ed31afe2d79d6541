#include "packer/transfer/mirror.h"

#include "packer/engine/commit/stepwise_commit.h"
#include "packer/transfer/surplus.h"
#include "packer/upkeep/checkpoint.h"

namespace packfs {
namespace {

// A batch that waits for the commit. All that grows with its files waits on the disk.
class WaitingBatch {
 public:
  // The caller holds the maintenance lock.
  static Result<WaitingBatch> of(WritableVolume& volume, Batch batch) {
    WaitingBatch waiting;
    Bulk bulk{std::move(batch.arrivals)};
    for (const auto& container : batch.containers) {
      bulk.contents.push_back(container->contents);
      waiting.containers_.push_back({container->record, {}, container->pin, container->lenders});
    }
    // As a run, since that is checked and encrypted.
    const std::string bytes = encode(bulk);
    Overlay rows(nullptr);
    for (size_t at = 0; at < bytes.size(); at += kRowBytes)
      rows.put(keys::numbered({}, at), bytes.substr(at, kRowBytes));
    waiting.bulk_ =
        TRY(set_run_aside(volume.committed(), volume.directory(), 1, *rows.seek_edits({}, {})));
    return waiting;
  }

  Result<Batch> load() const {
    std::string bytes;
    for (const auto row = bulk_->seek({}, {}); TRY(row->next());) bytes += row->value();
    Bulk bulk = TRY(decode<Bulk>(bytes));
    Batch batch{std::move(bulk.arrivals)};
    for (PackedContainer container : containers_) {
      container.contents = std::move(bulk.contents.at(batch.containers.size()));
      batch.containers.push_back(std::make_shared<PackedContainer>(std::move(container)));
    }
    return batch;
  }

 private:
  static constexpr size_t kRowBytes = 32 * kKiB;

  struct Bulk {
    std::string arrivals;
    std::vector<std::vector<PackedContent>> contents;  // by container
    PACKFS_FIELDS(arrivals, contents)
  };

  std::vector<PackedContainer> containers_;
  Run::Pointer bulk_;
};

// Each directory keeps its time, which is the source's or is about to be set to that.
Status remove_surplus(const Surplus& surplus, const Table& sealed, const BulkEditor::Step& step,
                      const Progress& progress, ImportReport& report) {
  constexpr size_t kRemovalsPerStep = 16'384;
  std::vector<change::Remove> waiting;
  const auto edit = [&](Overlay& overlay, Time time) -> Status {
    for (const change::Remove& each : std::exchange(waiting, {})) {
      const Time mtime = TRY(Tree(overlay).inode(each.parent)).mtime;
      for (Change change :
           {Change(each), Change(change::SetAttributes{.ino = each.parent, .mtime = mtime})})
        TRY(apply_change(overlay, time, change));
    }
    return {};
  };
  TRY(surplus.find(sealed, [&](const std::string& path, Ino parent, const Inode& inode) -> Status {
    ++(inode.is_directory() ? report.deleted_directories : report.deleted);
    waiting.push_back({parent, std::string(base_name(path)), inode.is_directory()});
    TRY(progress("deleting", 0, 0));
    return waiting.size() < kRemovalsPerStep ? Status() : step(edit, {});
  }));
  return step(edit, {});
}

}  // namespace

Status mirror_tree(WritableVolume& volume, Source& source, ImportOptions options,
                   const MirrorOptions& mirror, const Progress& progress, const Complaint& complain,
                   ImportReport& report) {
  options.empties_directories = true;
  const ContentId first_content = volume.committed().new_content_ids(0);
  Surplus surplus(volume, source, options.into, mirror);
  std::vector<WaitingBatch> batches;
  InodeSet taken;
  const BatchReceiver keeper{
      [](const Progress& /*waiting*/) { return Status(); },
      [&](Batch batch, InodeSet& so_far, Placed&, const Progress& going_on) -> Status {
        taken.add_all(so_far);
        if (batch.arrivals.empty()) return {};
        const auto lock = TRY(volume.maintainer().take(going_on));
        batches.push_back(TRY(WaitingBatch::of(volume, std::move(batch))));
        return {};
      }};
  TRY(pack_source(volume, surplus, options, keeper, progress, surplus.sparing(complain), report));
  TRY(surplus.check_source_is_whole());

  const auto lock = TRY(volume.maintainer().take(progress));
  Placed placed;
  TRY(volume.bulk_editor().commit_in_steps(
      CommitKind::kImport, volume.directory(), [&](const BulkEditor::Step& step) -> Status {
        const State::Pointer sealed = volume.state();
        TRY(remove_surplus(surplus, *sealed, step, progress, placed.report));
        for (const WaitingBatch& batch : batches) {
          TRY(progress("committing", placed.report.bytes, 0));
          TRY(place(volume, step, TRY(batch.load()), options, taken, placed));
        }
        return {};
      }));
  report.add(placed.report);
  report.failed += placed.failures.size();
  for (const auto& [path, cause] : placed.failures)
    TRY(complain(path_in_source(path, options), cause));
  if (volume.settings().dedupes())
    TRY(volume.committed().content_index().catch_up(progress, first_content));
  return merge_timeline(volume, progress);
}

}  // namespace packfs

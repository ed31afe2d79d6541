#include "packer/jobs/job_commit.h"

#include <algorithm>

#include "packer/replication/staged_store.h"

namespace packfs {
namespace {

// It bounds memory, and stays below what `place` takes at once, so that no leaf is cut in two.
constexpr size_t kLeafFilesAtOnce = 65'536;

// Makes a Batch of some of a parcel's files, with the store's ids for their contents.
class BatchMaker {
 public:
  BatchMaker(const Parcel& parcel, uint64_t shift) : shift_(shift) {
    for (Container record : parcel.containers) {
      record.first_content += shift;
      record.last_content += shift;
      containers_[record.id].record = record;
    }
  }

  void add(Arrival arrival) {
    for (Extent& extent : arrival.extents) extent.content += shift_;
    arrival.encode_to(arrivals_);
  }
  void add(const PackedContent& packed) {
    containers_[packed.content.container].contents.push_back({packed.id + shift_, packed.content});
  }

  Batch finish() && {
    Batch batch{std::move(arrivals_)};
    for (auto& [id, container] : containers_) {
      std::ranges::sort(container.contents, {}, &PackedContent::id);
      batch.containers.push_back(std::make_shared<PackedContainer>(std::move(container)));
    }
    return batch;
  }

 private:
  const uint64_t shift_;
  std::string arrivals_;
  std::map<ContainerId, PackedContainer> containers_;  // a task counts them up
};

// Places parcels, as the steps of one commit.
class ParcelPlacer {
 public:
  ParcelPlacer(WritableVolume& volume, const JobPlan& plan, const Progress& progress,
               const Complaint& complain)
      : volume_(volume),
        keep_going_(plan.keep_going),
        options_(plan.import_options()),
        progress_(progress),
        complain_(complain) {}

  Result<ImportReport> run(std::span<const Receipt> receipts) {
    for (const auto& [name, bytes] : TRY(list_objects(common_store(volume_))))
      sizes_[container_format::object_name(name)] = bytes;
    TRY(volume_.bulk_editor().commit_in_steps(
        CommitKind::kImport, volume_.directory(), [&](const BulkEditor::Step& step) -> Status {
          taken_.add_from(TRY(Tree(*volume_.state()).totals()).next_id);
          for (const Receipt& receipt : receipts) TRY(place_task(step, receipt));
          return {};
        }));
    return placed_.report;
  }

 private:
  Status place_task(const BulkEditor::Step& step, const Receipt& receipt) {
    shift_ = volume_.committed().new_content_ids(receipt.contents) - receipt.first_content;
    placed_.report.unchanged += receipt.unchanged;
    placed_.report.skipped += receipt.skipped;
    for (const std::string& name : receipt.parcels) {
      const auto parcel = TRY(read_job_record<Parcel>(common_store(volume_), name));
      for (const auto& [path, cause] : parcel.failures) TRY(note_failure(path, cause));
      for (const Container& container : parcel.containers) TRY(adopt(container));
      TRY(place_arrivals(step, parcel));
      if (parcel.leaf_object) TRY(place_leaves(step, parcel, *parcel.leaf_object));
      TRY(place_batch(step, {parcel.hard_links}));
    }
    return {};
  }

  Status adopt(const Container& object) {
    if (sizes_[container_format::object_name(object)] != object.stored_bytes)
      return fail(EIO, "{} is missing or cut short", container_format::object_name(object));
    if (adopted_.try_emplace(object.id, object.generation).first->second != object.generation ||
        !TRY(volume_.state()->get(container_key(object.id))).empty())
      return fail(EEXIST, "a task drew the id of another container; run the job again");
    auto* staged = dynamic_cast<StagedStore*>(&volume_.committed().store());
    return staged != nullptr ? staged->adopt(object) : Status();
  }

  Status place_arrivals(const BulkEditor::Step& step, const Parcel& parcel) {
    BatchMaker batch(parcel, shift_);
    for (Decoder in(parcel.arrivals); !in.rest().empty();) batch.add(Arrival::decode_from(in));
    for (const PackedContent& packed : parcel.contents) batch.add(packed);
    return place_batch(step, std::move(batch).finish());
  }

  // Their files arrive like any others. A leaf is kept if they all turn out to be new.
  Status place_leaves(const BulkEditor::Step& step, const Parcel& parcel, const Container& object) {
    TRY(adopt(object));
    const std::string name = container_format::object_name(object);
    const std::string bytes =
        TRY(TRY(volume_.committed().store().open(name))->read_exactly(0, object.stored_bytes));
    if (checksum(bytes) != object.seek_table_hash) return fail(kDamaged, "{} is damaged", name);

    for (auto leaf = parcel.leaves.begin(); leaf != parcel.leaves.end();) {
      BatchMaker batch(parcel, shift_);
      std::map<ContentId, ReadyLeaf> ready;
      for (size_t count = 0; leaf != parcel.leaves.end() && count < kLeafFilesAtOnce; ++leaf) {
        ReadyLeaf read = TRY(read_leaf(object, bytes, *leaf));
        for (const LeafFile& file : read.files) {
          auto [arrival, packed] = arrival_of(leaf->directory, file);
          batch.add(std::move(arrival));
          batch.add(packed);
        }
        count += read.files.size();
        ready.emplace(read.files.front().content + shift_, std::move(read));
      }
      TRY(place_batch(with_ready_leaves(step, ready), std::move(batch).finish()));
    }
    return {};
  }

  static Result<ReadyLeaf> read_leaf(const Container& object, std::string_view bytes,
                                     const Parcel::Leaf& leaf) {
    const std::string_view stored = bytes.substr(leaf.offset, leaf.stored_bytes);
    LeafFiles files = TRY(decode_leaf(stored));
    return ReadyLeaf{object,
                     {.files = files.size(),
                      .generation = object.generation,
                      .object_number = object.id & ~kHoldsLeaves,
                      .offset = leaf.offset,
                      .stored_bytes = stored.size(),
                      .hash = checksum(stored)},
                     std::move(files)};
  }

  BulkEditor::Step with_ready_leaves(const BulkEditor::Step& step,
                                     const std::map<ContentId, ReadyLeaf>& ready) const {
    return [&](const BulkEditor::Edit& edit, const Committer::Build& add_contents) {
      return step(edit, [&](CommitBuilder& builder) {
        const Commit& commit = builder.head().commit;
        for (auto& [content, leaf] : builder.ready_leaves() = ready)
          leaf.record.stamp = {commit.number, commit.time, shift_};
        return add_contents(builder);
      });
    };
  }

  Status place_batch(const BulkEditor::Step& step, const Batch& batch) {
    TRY(progress_("committing", placed_.report.bytes, 0));
    TRY(place(volume_, step, batch, options_, taken_, placed_));
    for (const auto& [path, cause] : std::exchange(placed_.failures, {}))
      TRY(note_failure(path_in_source(path, options_), cause));
    return {};
  }

  Status note_failure(const std::string& path, const std::string& cause) {
    ++placed_.report.failed;
    return keep_going_ ? complain_(path, cause) : fail(EINVAL, "{}: {}", printable(path), cause);
  }

  WritableVolume& volume_;
  const bool keep_going_;
  const ImportOptions options_;
  const Progress& progress_;
  const Complaint& complain_;

  std::map<std::string, uint64_t> sizes_;        // of the objects in the store
  std::map<ContainerId, CommitNumber> adopted_;  // with their generations
  uint64_t shift_ = 0;                           // for the contents of the current task
  InodeSet taken_;
  Placed placed_;
};

Status check_receipts(JobId job, std::span<const Receipt> receipts) {
  std::set<std::string_view> seen;
  for (const Receipt& receipt : receipts) {
    if (receipt.job != job) return fail(EINVAL, "a receipt is of the job {:016x}", receipt.job);
    if (!receipt.parcels.empty() && !seen.insert(receipt.parcels.front()).second)
      return fail(EINVAL, "a receipt is given twice");
  }
  return {};
}

}  // namespace

Result<ImportReport> commit_job(WritableVolume& volume, JobId job,
                                std::span<const Receipt> receipts, const Progress& progress,
                                const Complaint& complain) {
  TRY(check_receipts(job, receipts));
  // A remote writer that has yet to look for leftovers would find the job's, once it has ended.
  TRY(volume.flush(progress));
  const JobPlan plan = TRY(read_job(volume, job));
  // First, so that no crash lets it be committed again, when its containers may be on their way
  // out.
  TRY(end_job(volume, job));
  return ParcelPlacer(volume, plan, progress, complain).run(receipts);
}

}  // namespace packfs

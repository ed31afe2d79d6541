// The first half of an import: packing what the tree lacks.

#include "packer/transfer/import.h"

#include <algorithm>

#include "packer/transfer/import_committer.h"
#include "packer/transfer/item_comparison.h"
#include "packer/transfer/sifter.h"
#include "packer/upkeep/checkpoint.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;

// A container ends early if the records that wait for it take this much memory.
constexpr uint64_t kMostWaitingBytes = 80 * kMiB;

// A task of a job has no index of the store's contents.
bool dedupes(Volume& volume) {
  return volume.settings().dedupes() && as_writable(volume) != nullptr;
}

class Importer {
 public:
  Importer(Volume& volume, Source& source, const ImportOptions& options,
           const BatchReceiver& receiver, const Progress& progress, const Complaint& complain,
           ImportReport& report)
      : volume_(volume),
        options_(options),
        receiver_(receiver),
        progress_(progress),
        report_(report),
        settings_(volume.settings()),
        sifter_(volume, source, options, complain, report),
        partitions_(settings_),
        packer_(volume.committed(), pack_options(), partitions_) {}

  Status run() {
    const Status read = sifter_.run([&](Incoming each) { return take(std::move(each)); },
                                    [&] { return tell_progress(); });
    // After a failure of the packer there is nothing to finish.
    Status finished = packing_ ? read : pack_held();
    if (finished) finished = packer_.end_container();
    if (finished) finished = hand_over(/*all=*/true);
    Status placed = wait_for_placing();
    TRY(read);
    TRY(finished);
    return placed;
  }

 private:
  PackOptions pack_options() const {
    Compression compression = compression_for(settings_, options_.archive);
    compression.threads = options_.threads;
    return {volume_.state()->commit() + 1,
            compression,
            options_.archive,
            settings_.block_bytes,
            volume_.now().seconds,
            dedupes(volume_) ? Dedupe::kWithStore : Dedupe::kOff};
  }

  Status tell_progress() {
    if (going_on_) going_on_ = sifter_.tell(progress_, "importing");
    if (!going_on_) interrupted_ = true;
    return going_on_;
  }

  Status take(Incoming incoming) {
    const Item& item = incoming.arrival.item;
    if (!sifter_.fill(incoming)) return {};

    // A partition gets containers of its own if it is large enough, so its first files are held.
    const std::string_view directory = directory_of(item.path);
    if (partitions_.of(directory) != partition_) {
      TRY(pack_held());
      partitions_ = Partitions(settings_);
      partition_ = partitions_.of(directory);
    }
    partitions_.count(directory, incoming.body.weight + kTarBlockBytes);
    held_bytes_ += incoming.body.weight + kTarBlockBytes;
    const bool decided = partition_.empty() || !partitions_.group(directory).empty() ||
                         !incoming.body.complete || held_bytes_ > kMostWaitingBytes / 2;
    held_.push_back(std::move(incoming));
    return decided ? pack_held() : Status();
  }

  Status pack_held() {
    packing_ = true;
    held_bytes_ = 0;
    for (Incoming& incoming : std::exchange(held_, {})) TRY(pack(incoming));
    packing_ = false;
    return {};
  }

  Status pack(Incoming& incoming) {
    Arrival& arrival = incoming.arrival;
    const Item& item = arrival.item;
    const auto& runs = incoming.body.runs;
    if (batch_.arrivals.size() + waiting_contents_ * sizeof(PackedContent) > kMostWaitingBytes) {
      TRY(packer_.end_container());
      TRY(hand_over(/*all=*/true));
    }
    const std::string_view first = runs.empty() ? std::string_view() : runs.front().second;
    if (item.link_to || arrival.same_bytes_as != 0 || S_ISDIR(item.mode) || S_ISSOCK(item.mode)) {
      // These are in the timeline alone.
    } else if (incoming.body.complete && first.size() == (S_ISREG(item.mode) ? item.size : 0)) {
      TRY(pack_whole(arrival, first));
    } else if (!TRY(pack_parts(incoming))) {
      return {};
    }
    arrival.encode_to(batch_.arrivals);
    waiting_contents_ += arrival.extents.size();
    return {};
  }

  // The contents from `unfinished` on are of a file that is still being packed.
  Status after_packing(uint64_t bytes, ContentId unfinished) {
    TRY(hand_over(/*all=*/false, unfinished));
    if ((unmeasured_bytes_ += bytes + kTarBlockBytes) < kMiB) return {};
    if (TRY(volume_.space().available(volume_.live().unsealed().bytes)).free_bytes == 0) {
      return fail(ENOSPC, "the disk of {} is full", volume_.directory().path());
    }
    unmeasured_bytes_ = 0;
    return {};
  }

  Status pack_whole(Arrival& arrival, std::string_view bytes) {
    arrival.extents = TRY(packer_.add_file(arrival.item.path, model_of(arrival.item), bytes));
    return after_packing(bytes.size(), arrival.extents[0].content);
  }

  // Returns false if it could not be read to its end. What was packed of it is dead space then.
  Result<bool> pack_parts(Incoming& incoming) {
    Arrival& arrival = incoming.arrival;
    Inode model;
    PartCutter parts(packer_, arrival.item.path, model);
    const auto first = [&] {
      return parts.extents().empty() ? kInLog : parts.extents()[0].content;
    };
    while (true) {
      model = model_of(arrival.item);
      for (const auto& [start, run] : incoming.body.runs) {
        TRY(parts.add(start, run));
        TRY(after_packing(run.size(), first()));
      }
      if (incoming.body.complete) break;
      if (!tell_progress()) return false;
      incoming.body = {.complete = false};
      if (!sifter_.fill(incoming)) return false;
    }
    TRY(parts.finish());
    TRY(after_packing(0, first()));
    arrival.extents = parts.extents();
    return true;
  }

  // If a container has ended, or `all`, starts to commit the arrivals so far. The contents from
  // `unfinished` on are of a file that is still being packed.
  Status hand_over(bool all, ContentId unfinished = kInLog) {
    for (PackedContainer& ended : packer_.take()) {
      batch_.containers.push_back(std::make_shared<PackedContainer>(std::move(ended)));
      all = true;
    }
    if (!all) return {};
    TRY(wait_for_placing());
    if (!interrupted_) TRY(receiver_.prepare([&](auto...) { return tell_progress(); }));
    packer_.redate(pack_options());
    Batch ready{std::exchange(batch_.arrivals, {}), batch_.containers};
    std::erase_if(batch_.containers,
                  [&](const auto& each) { return each->record.last_content < unfinished; });
    waiting_contents_ = 0;
    placing_ = std::async(std::launch::async, [this, batch = std::move(ready)]() mutable -> Status {
      const Progress progress = [&](auto...) -> Status {
        return interrupted_ ? fail(ECANCELED, "interrupted; the store is sound") : Status();
      };
      return receiver_.receive(std::move(batch), sifter_.taken(), placed_, progress);
    });
    return {};
  }

  Status wait_for_placing() {
    if (!placing_.valid()) return {};
    // An interruption is met again at the next item.
    while (placing_.wait_for(100ms) != std::future_status::ready) std::ignore = tell_progress();
    Status done = placing_.get();
    const Placed placed = std::exchange(placed_, {});
    report_.add(placed.report);
    for (const auto& [path, cause] : placed.failures)
      TRY(sifter_.note_failure(path_in_source(path, options_), cause));
    return done;
  }

  Volume& volume_;
  const ImportOptions& options_;
  const BatchReceiver& receiver_;
  const Progress& progress_;
  ImportReport& report_;
  const Settings settings_;
  Sifter sifter_;

  Status going_on_;

  Partitions partitions_;
  std::string partition_;
  std::vector<Incoming> held_;
  uint64_t held_bytes_ = 0;

  Packer packer_;
  bool packing_ = false;
  Batch batch_;
  uint64_t waiting_contents_ = 0;
  uint64_t unmeasured_bytes_ = kMiB;

  std::atomic<bool> interrupted_ = false;
  Placed placed_;  // the placing thread's while it runs
  std::future<Status> placing_;
};

}  // namespace

void ImportReport::add(const ImportReport& other) {
  using Self = ImportReport;
  for (const auto field : {&Self::created, &Self::replaced, &Self::updated, &Self::unchanged,
                           &Self::skipped, &Self::failed, &Self::directories, &Self::bytes,
                           &Self::deleted, &Self::deleted_directories}) {
    this->*field += other.*field;
  }
}

Status pack_source(Volume& volume, Source& source, const ImportOptions& options,
                   const BatchReceiver& receiver, const Progress& progress,
                   const Complaint& complain, ImportReport& report) {
  if (dedupes(volume)) TRY(volume.committed().content_index().catch_up(progress));
  return Importer(volume, source, options, receiver, progress, complain, report).run();
}

Status import_tree(WritableVolume& volume, Source& source, const ImportOptions& options,
                   const Progress& progress, const Complaint& complain, ImportReport& report) {
  const BulkEditor::Step commit = [&](const auto& edit, const auto& add_contents) {
    return volume.bulk_editor().commit(CommitKind::kImport, edit, add_contents);
  };
  const BatchReceiver committer{
      [&](const Progress& waiting) { return volume.replication().wait_if_far_behind(waiting); },
      [&](Batch batch, InodeSet& taken, Placed& placed, const Progress& going_on) -> Status {
        const auto lock = TRY(volume.maintainer().take(going_on));
        const ContentId first = batch.first_content();
        TRY(place(volume, commit, std::exchange(batch, {}), options, taken, placed));
        if (dedupes(volume)) TRY(volume.committed().content_index().catch_up(going_on, first));
        return merge_timeline(volume, going_on);
      }};
  return pack_source(volume, source, options, committer, progress, complain, report);
}

}  // namespace packfs

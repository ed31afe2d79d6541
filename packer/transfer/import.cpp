// The first half of an import: reading the source, and packing what the tree lacks.

#include "packer/transfer/import.h"

#include <algorithm>

#include "index/tree/path_finder.h"
#include "packer/transfer/import_committer.h"
#include "packer/transfer/item_comparison.h"
#include "packer/transfer/known_damage.h"
#include "packer/upkeep/checkpoint.h"

namespace packfs {
namespace {

using namespace std::chrono_literals;

// A container ends early if the records that wait for it take this much memory.
constexpr uint64_t kMostWaitingBytes = 80 * kMiB;

// The bytes of a file that have been read and not packed.
struct Body {
  std::vector<std::pair<uint64_t, std::string>> runs;  // by offset, with holes between
  uint64_t weight = 0;
  bool complete = true;
};

struct Incoming {
  Arrival arrival;
  Body body;
};

class Importer {
 public:
  Importer(Volume& volume, Source& source, const ImportOptions& options,
           const BatchReceiver& receiver, const Progress& progress, const Complaint& complain,
           ImportReport& report)
      : volume_(volume),
        source_(source),
        options_(options),
        receiver_(receiver),
        progress_(progress),
        complain_(complain),
        report_(report),
        settings_(volume.settings()),
        partitions_(settings_),
        packer_(volume.committed(), pack_options(), partitions_) {}

  Status run() {
    const Status read = read_all();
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
    return {volume_.state()->commit() + 1, compression, options_.archive, settings_.block_bytes,
            volume_.now().seconds};
  }

  Status tell_progress() {
    if (going_on_)
      going_on_ = progress_("importing", seen_bytes_, expected_total(source_, seen_bytes_));
    if (!going_on_) interrupted_ = true;
    return going_on_;
  }

  Status note_failure(const std::string& path, const std::string& cause) {
    ++report_.failed;
    return complain_(path, cause);
  }

  Status read_all() {
    while (auto item = TRY(source_.next())) {
      const std::string path = item->path;
      unreadable_.reset();
      if (const Status admitted = admit(*item, options_.into); !admitted) {
        unreadable_ = admitted.error();
      } else {
        TRY(take({{std::move(*item)}}));
      }
      if (unreadable_ && unreadable_->code == ECANCELED) return fail(*unreadable_);
      if (unreadable_) {
        source_.decline();
        TRY(note_failure(path, unreadable_->message));
      }
      TRY(tell_progress());
    }
    return {};
  }

  // Reads on until the body is as large as a member may be. A failure is left in unreadable_.
  void fill(Incoming& incoming) {
    Body& body = incoming.body;
    while (!body.complete && body.weight <= largest_new_member(settings_)) {
      const auto piece = source_.read();
      if (!piece || piece->offset > kMaxFileBytes - piece->bytes.size()) {
        unreadable_ = piece ? fail(EFBIG).value() : piece.error();
        return;
      }
      body.complete = piece->bytes.empty();
      uint64_t& size = incoming.arrival.item.size;
      size = std::max(body.complete ? 0 : size, piece->offset + piece->bytes.size());
      if (body.complete) return;
      if (body.runs.empty() ||
          body.runs.back().first + body.runs.back().second.size() != piece->offset) {
        body.runs.emplace_back(piece->offset, "");
        body.weight += sizeof body.runs.back();
      }
      body.runs.back().second += piece->bytes;
      body.weight += piece->bytes.size();
      seen_bytes_ += piece->bytes.size();
    }
  }

  Result<bool> has_same_bytes(Incoming& incoming, const Inode& present) {
    const Item& item = incoming.arrival.item;
    if (TRY(damage_.harms(present))) return false;
    if (options_.proof == Proof::kSizeAndTime || !S_ISREG(item.mode))
      return seems_same_file(item, present);
    if (options_.proof == Proof::kNone) return false;
    fill(incoming);
    const Body& body = incoming.body;
    if (unreadable_ || !seems_same_file(item, present)) return false;
    uint64_t bytes = 0;
    for (const auto& [offset, run] : body.runs) {
      const auto stored =
          volume_.reader().read(volume_.reader().view(), present.ino, offset, run.size());
      if (!stored || *stored != run) return false;
      bytes += run.size();
    }
    return body.complete ? bytes == present.allocated : options_.proof == Proof::kFirstBytesToo;
  }

  // Whether the item is worth packing. The committer has the last word.
  Result<bool> is_wanted(Incoming& incoming, const Inode& present) {
    Item& item = incoming.arrival.item;
    const bool directories = S_ISDIR(item.mode) && present.is_directory();
    if (directories && options_.keep_directory_times) item.mtime = present.mtime;
    if (superseded_.contains(present.ino)) return true;
    if (!taken_.contains(present.ino) && TRY(has_same_bytes(incoming, present))) {
      const bool same =
          TRY(differing_attribute(volume_.reader().view().tree(), item, present)).empty();

      if (same && !(directories && options_.shared)) {
        if (options_.proof == Proof::kSizeAndTime) seen_bytes_ += item.size;
        taken_.add(present.ino);
        if (!directories) ++report_.unchanged;
        return false;
      }
      // Its other names in the tree may not be meant to change with it.
      if (directories || present.links == 1) {
        incoming.arrival.same_bytes_as = present.ino;
        incoming.body = {};
      }
    }
    if (directories || unreadable_) return directories;
    const auto takes = takes_name(item, present, options_, taken_);
    if (!takes) unreadable_ = takes.error();
    if (takes && !*takes) {
      ++report_.skipped;
      source_.decline();
    }
    return takes && *takes;
  }

  Status take(Incoming incoming) {
    const Item& item = incoming.arrival.item;
    seen_bytes_ += kTarBlockBytes;
    if (S_ISDIR(item.mode)) ++report_.directories;
    incoming.body.complete = item.link_to || !S_ISREG(item.mode);
    const auto present = TRY(lookup_.find(volume_.reader().view().tree(), item.path));
    if (present && !item.link_to && !TRY(is_wanted(incoming, *present))) return {};
    fill(incoming);
    if (unreadable_) return {};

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
    if (decided) TRY(pack_held());
    if (present && !unreadable_) superseded_.add(present->ino);
    return {};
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
      fill(incoming);
      if (unreadable_) return false;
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
      return receiver_.receive(std::move(batch), taken_, placed_, progress);
    });
    return {};
  }

  Status wait_for_placing() {
    if (!placing_.valid()) return {};
    // An interruption is met again at the next item.
    while (placing_.wait_for(100ms) != std::future_status::ready) std::ignore = tell_progress();
    Status done = placing_.get();
    const Placed placed = std::exchange(placed_, {});
    for (const auto field :
         {&ImportReport::created, &ImportReport::replaced, &ImportReport::updated,
          &ImportReport::unchanged, &ImportReport::skipped, &ImportReport::bytes}) {
      report_.*field += placed.report.*field;
    }
    for (const auto& [path, cause] : placed.failures)
      TRY(note_failure(path_in_source(path, options_), cause));
    return done;
  }

  Volume& volume_;
  Source& source_;
  const ImportOptions& options_;
  const BatchReceiver& receiver_;
  const Progress& progress_;
  const Complaint& complain_;
  ImportReport& report_;
  const Settings settings_;
  const KnownDamage damage_{volume_};

  Lookup lookup_;
  std::optional<Error> unreadable_;  // why the current item fails
  uint64_t seen_bytes_ = 0;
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

  InodeSet taken_;
  // What is about to be replaced says nothing of a name that comes again.
  InodeSet superseded_;
  std::atomic<bool> interrupted_ = false;
  Placed placed_;  // the placing thread's while it runs
  std::future<Status> placing_;
};

}  // namespace

Status pack_source(Volume& volume, Source& source, const ImportOptions& options,
                   const BatchReceiver& receiver, const Progress& progress,
                   const Complaint& complain, ImportReport& report) {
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
        TRY(place(volume, commit, std::exchange(batch, {}), options, taken, placed));
        return merge_timeline(volume, going_on);
      }};
  return pack_source(volume, source, options, committer, progress, complain, report);
}

}  // namespace packfs

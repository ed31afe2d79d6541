#include "packer/integrity/donor.h"

#include "packer/integrity/lost_leaves.h"
#include "packer/upkeep/leaf_upkeep.h"
#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

constexpr uint64_t kDonorCacheBytes = 32 * kMiB;
constexpr std::string_view kLooking = "looking for lost bytes";

// A donor may be damaged too, or lack a file.
bool is_donors_gap(const Result<std::string>& read) {
  return read.failed_with(kDamaged) || read.failed_with(ENOENT) || read.failed_with(EISDIR);
}

class ContentRecovery {
 public:
  ContentRecovery(Repacker& repacker, const Progress& progress)
      : repacker_(repacker), progress_(progress) {}

  Status find_lost(CommittedState& committed, const Container& container) {
    ContentReader reader(committed, kDonorCacheBytes, /*decode_ahead=*/false);
    const State& state = repacker_.state();
    return state.leaves().scan_contents(container.first_content, container.last_content,
                                        [&](ContentId id, const Content& content) -> Status {
                                          if (content.container != container.id) return {};
                                          const auto bytes = reader.read(state, content);
                                          if (bytes.failed_with(kDamaged))
                                            lost_[{content.size, content.hash}][id] = content;
                                          if (!bytes && !bytes.failed_with(kDamaged))
                                            return fail(bytes.error());
                                          return progress_(kLooking, 0, 0);
                                        });
  }

  Status take_from(Volume& store) {
    if (lost_.empty()) return {};
    const View view = store.reader().view();
    const State::Pointer state = store.state();
    ContentReader reader(store.committed(), kDonorCacheBytes, /*decode_ahead=*/false);
    TRY(state->leaves().scan_contents(0, UINT64_MAX, [&](auto, const Content& content) -> Status {
      if (lost_.contains({content.size, content.hash})) TRY(offer(reader.read(*state, content)));
      return progress_(kLooking, 0, 0);
    }));
    // A copy that was repacked may have joined the pieces of a file.
    for (const Content& content : still_lost())
      TRY(offer(store.reader().read(view, content.owner, content.file_offset, content.size)));
    return {};
  }

  Status take_from(Source& files) {
    std::map<uint64_t, Ranges> by_file_size;
    for (const Content& content : still_lost()) {
      const Range range{content.file_offset, content.size};
      by_file_size[content.file_offset + content.size][range];
      if (const auto owner = TRY(repacker_.tree().find_inode(content.owner)))
        by_file_size[owner->size][range];
    }
    while (!lost_.empty()) {
      const auto item = TRY(files.next());
      if (!item) break;
      const auto ranges = by_file_size.find(item->size);
      if (ranges != by_file_size.end() && S_ISREG(item->mode) && !item->link_to)
        TRY(cut_out(files, ranges->second));
      TRY(progress_(kLooking, 0, 0));
    }
    return {};
  }

  Donated outcome() const { return {found_.contents, found_.bytes, still_lost().size()}; }

 private:
  using Range = std::pair<uint64_t, uint64_t>;  // offset and size
  using Ranges = std::map<Range, std::string>;  // with the bytes so far

  std::vector<Content> still_lost() const {
    std::vector<Content> contents;
    for (const auto& [likeness, by_id] : lost_) {
      for (const auto& [id, content] : by_id) contents.push_back(content);
    }
    return contents;
  }

  Status offer(const Result<std::string>& bytes) {
    if (!bytes) return is_donors_gap(bytes) ? Status() : fail(bytes.error());
    const auto matches = lost_.extract({bytes->size(), checksum(*bytes)});
    if (!matches) return {};
    for (const auto& [id, content] : matches.mapped()) {
      TRY(repacker_.put_content(id, *bytes));
      ++found_.contents;
      found_.bytes += content.size;
    }
    return {};
  }

  // Offers these ranges of the source's current file, each as soon as it has been read.
  Status cut_out(Source& files, Ranges ranges) {
    for (bool ended = false; !ended && !ranges.empty();) {
      const auto piece = files.read();
      if (!piece) return piece.failed_with(ECANCELED) ? fail(piece.error()) : Status();
      ended = piece->bytes.empty();
      const uint64_t end = piece->offset + piece->bytes.size();
      for (auto each = ranges.begin(); each != ranges.end() && each->first.first < end;) {
        const auto [offset, size] = each->first;
        std::string& bytes = each->second;
        if (piece->offset > offset) bytes.resize(std::min(size, piece->offset - offset));
        bytes += piece->bytes.substr(offset - std::min(offset, piece->offset), size - bytes.size());
        const bool whole = bytes.size() == size;
        if (whole) TRY(offer(bytes));
        each = whole ? ranges.erase(each) : std::next(each);
      }
    }
    return {};
  }

  Repacker& repacker_;
  const Progress& progress_;
  std::map<std::pair<uint64_t, uint64_t>, std::map<ContentId, Content>> lost_;  // by size and hash
  Donated found_;
};

}  // namespace

Result<Donated> recover_contents(WritableVolume& volume, std::span<const Container> damaged,
                                 const Donor& donor, const Progress& progress) {
  Donated recovered;
  RepackReport report;
  const auto work = [&](Repacker& repacker) -> Status {
    ContentRecovery recovery(repacker, progress);
    for (const Container& container : damaged)
      TRY(recovery.find_lost(volume.committed(), container));
    Status taken;
    if (donor.store != nullptr) taken = recovery.take_from(*donor.store);
    if (donor.files != nullptr) taken = recovery.take_from(*donor.files);
    TRY(taken);
    recovered = recovery.outcome();
    return repacker.finish({});
  };
  TRY(RepackContext{volume, progress, report}.repack(false, volume.now().seconds, work));
  return recovered;
}

Result<uint64_t> recover_leaves(WritableVolume& volume, Volume& copy, const Progress& progress) {
  const State::Pointer theirs = copy.state();
  const auto twin_of = [&](const LeafRecord& record) -> Result<std::shared_ptr<const Leaf>> {
    auto twin = TRY(find_record<LeafRecord>(*theirs, leaf_key(record.id)));
    if (!twin || twin->hash != record.hash || twin->first_cookie != record.first_cookie ||
        encode(twin->stamp) != encode(record.stamp))
      return fail(kDamaged);
    return theirs->leaves().open(std::move(*twin));
  };
  std::vector<LeafId> found;
  for (const LostLeaf& lost : TRY(find_lost_leaves(*volume.state(), progress)).leaves) {
    if (const auto twin = twin_of(lost.record); !twin.failed_with(kDamaged))
      found.push_back(TRY(twin)->record.id);
  }
  TRY(edit_each_leaf(volume.committer(), CommitKind::kRepair, found,
                     [&](const State&, LeafEditor& editor, const LeafRecord& record) -> Status {
                       return editor.rewrite({record, TRY(twin_of(record))->files});
                     }));
  return found.size();
}

Result<Donated> recover_from_own_files(WritableVolume& volume, const Progress& progress) {
  if (volume.health().damage().empty()) return Donated{};
  const auto lock = TRY(volume.maintainer().take(progress));
  const auto damaged = TRY(volume.health().damaged_containers());
  const Donated recovered = TRY(recover_contents(volume, damaged, {.store = &volume}, progress));
  if (recovered.still_lost > 0) return recovered;
  RepackReport report;
  for (const Container& container : TRY(volume.health().damaged_containers()))
    TRY(move_contents_out({volume, progress, report}, container));
  return recovered;
}

}  // namespace packfs

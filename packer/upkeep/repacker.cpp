#include "packer/upkeep/repacker.h"

#include <algorithm>

#include "base/counters.h"
#include "index/tree/past_table.h"
#include "index/tree/tree_editor.h"
#include "packer/upkeep/repack_policy.h"

namespace packfs {
namespace {

constexpr uint64_t kCacheBytes = 32 * kMiB;
// Bounds the memory of one commit.
constexpr size_t kContentsPerCommit = 100'000;

std::vector<Extent> clip_all(std::span<const Extent> extents, uint64_t from, uint64_t until) {
  std::vector<Extent> clipped;
  auto extent = std::ranges::partition_point(extents, [&](auto& e) { return e.end() <= from; });
  for (; extent != extents.end() && extent->offset < until; ++extent) {
    clipped.push_back(extent->clipped(from, until));
  }
  return clipped;
}

// Copies go on sharing their bytes after the setting is turned off, or they might not fit.
Dedupe dedupe_in_repack(const Settings& settings, const State& state) {
  return settings.dedupes() || has_sharing(state).value_or(true) ? Dedupe::kWithinOwn
                                                                 : Dedupe::kOff;
}

}  // namespace

Repacker::Repacker(WritableVolume& volume, const Compression& compression, bool archive,
                   int64_t newest_seconds, const Progress& progress, RepackReport& report)
    : volume_(volume),
      state_(volume.state()),
      settings_(volume.settings()),
      progress_(progress),
      report_(report),
      tree_(*state_),
      paths_(*state_),
      partitions_(settings_),
      reader_(volume.committed(), kCacheBytes, /*decode_ahead=*/false),
      packer_(volume.committed(),
              {state_->commit(), compression, archive, settings_.block_bytes, newest_seconds,
               dedupe_in_repack(settings_, *state_)},
              partitions_) {}

Status Repacker::load_snapshots() {
  first_unsnapshotted_ = 0;
  for (const Snapshot& snapshot : TRY(all_records<Snapshot>(*state_, keys::kSnapshots))) {
    const PastTable past(state_, snapshot.commit);
    first_unsnapshotted_ = std::max(first_unsnapshotted_, TRY(Tree(past).totals()).next_id);
  }
  return {};
}

void Repacker::expect(std::string_view directory, uint64_t bytes) {
  const uint64_t weight = Content{.size = bytes}.weight();
  partitions_.count(directory, weight);
  expected_[std::string(partitions_.of(directory))] += weight;
  total_bytes_ += bytes;
}

void Repacker::begin(double bytes_per_weight) {
  for (const auto& [partition, weight] : expected_) {
    groups_[std::string(partitions_.group(partition))].weight += weight;
  }
  for (auto& [name, group] : groups_) {
    const auto bytes = static_cast<uint64_t>(static_cast<double>(group.weight) * bytes_per_weight);
    group.weight_per_container = group.weight / containers_for(bytes, settings_.block_bytes) + 1;
  }
}

Status Repacker::make_room(std::string_view directory, uint64_t bytes) {
  const auto group = groups_.find(partitions_.group(directory));
  if (group != groups_.end() && packer_.weight() >= group->second.weight_per_container) {
    TRY(packer_.end_container());
  }
  TRY(packer_.make_room(directory, bytes));
  return commit_ended();
}

Status Repacker::count(uint64_t bytes) {
  counters.repacked_bytes.add(bytes);
  report_.moved_bytes += bytes;
  done_bytes_ += bytes;
  return progress_("repacking", done_bytes_, total_bytes_);
}

Result<bool> Repacker::is_tidy(const Inode& inode, std::span<const Extent> extents) const {
  if (extents.empty()) return inode.head.sealed() && (!inode.is_file() || inode.size == 0);
  uint64_t end = 0;
  for (const Extent& extent : extents) {
    if (extent.offset != end || !extent.sealed()) return false;
    const Content content = TRY(load_content(*state_, extent.content));
    if (content.size != extent.length || content.references != 1) return false;
    end = extent.end();
  }
  return end == inode.size;
}

void Repacker::note_fold(const Inode& inode, std::span<const Extent> extents, const Extent& piece) {
  folds_[piece.content] = {inode.ino, inode.size, piece,
                           clip_all(extents, piece.offset, piece.end())};
}

Result<std::string> Repacker::read_piece(std::span<const Extent> extents, const Extent& piece,
                                         bool tidy) {
  if (tidy) return reader_.read(*state_, TRY(load_content(*state_, piece.content)));
  return reader_.read({state_}, extents, piece.offset, piece.end());
}

Result<bool> Repacker::add_file(const std::string& path, const Inode& inode,
                                std::span<const Extent> extents) {
  const uint64_t size = inode.is_file() ? inode.size : 0;
  if (packer_.dedupes() && size > Deduplicator::kMostBytes) return false;
  const bool tidy =
      TRY(is_tidy(inode, extents)) &&
      (extents.size() <= size / kMaxContentBytes + settings_.fold_extents || !may_fold(inode.ino));
  std::vector<Extent> pieces =
      tidy ? std::vector(extents.begin(), extents.end()) : packer_.cut(size);
  if (pieces.empty()) pieces.push_back(inode.head);
  // A member cannot be taken back, so all of it is read once before it is begun.
  std::string bytes;
  for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
    auto read = read_piece(extents, *piece, tidy);
    if (read.failed_with(kDamaged)) return false;
    bytes = TRY(std::move(read));
    TRY(count(0));
  }

  TRY(make_room(directory_of(path), size));
  TRY(packer_.add_file(path, inode, pieces, [&](const Extent& piece) -> Result<std::string_view> {
    if (piece.offset > 0) bytes = TRY(read_piece(extents, piece, tidy));
    if (!tidy) note_fold(inode, extents, piece);
    TRY(count(bytes.size()));
    return bytes;
  }));
  TRY(packer_.add_hard_links(path, inode, tree_, paths_));
  return true;
}

Result<std::optional<Inode>> Repacker::named_owner(const Content& content) const {
  const auto owner = content.references > 0 ? TRY(tree_.find_inode(content.owner)) : std::nullopt;
  return owner && owner->links > 0 ? owner : std::nullopt;
}

Status Repacker::move_content(ContentId id) {
  const Content content = TRY(load_content(*state_, id));
  const auto bytes = reader_.read(*state_, content);
  if (!bytes.failed_with(kDamaged)) return bytes ? put_content(id, *bytes) : fail(bytes.error());
  const auto owner = TRY(named_owner(content));
  const std::string path = owner ? TRY(member_path(paths_, *owner)) : "";
  report_.damage.push_back({path, bytes.error().message});
  report_.damaged_containers.insert(content.container);
  return {};
}

Status Repacker::put_content(ContentId id, std::string_view bytes) {
  const Content content = TRY(load_content(*state_, id));
  const auto owner = TRY(named_owner(content));
  const std::string path =
      owner ? TRY(member_path(paths_, *owner)) : container_format::unnamed_path(id) + ".content";
  const Extent whole{0, content.size, id};
  TRY(make_room(directory_of(path), content.size));
  if (owner && owner->is_file() && (owner->head != whole || owner->size != content.size)) {
    TRY(packer_.add_part({path, id, content.file_offset}, *owner, bytes));
  } else {
    TRY(packer_.add_file(path, owner.value_or(Inode{.ino = content.owner, .mode = S_IFREG | 0600}),
                         {&whole, 1}, [&](const Extent&) { return bytes; }));
  }
  return count(content.size);
}

Status Repacker::fold_range(const std::string& path, const Inode& inode,
                            std::span<const Extent> extents, uint64_t from, uint64_t until) {
  const auto bytes = reader_.read({state_}, extents, from, until);
  if (bytes.failed_with(kDamaged)) {
    report_.damage.push_back({path, bytes.error().message});
    return {};
  }
  if (!bytes) return fail(bytes.error());
  TRY(make_room(directory_of(path), bytes->size()));
  const ContentId id = volume_.committed().new_content_id();
  note_fold(inode, extents, {from, until - from, id});
  TRY(packer_.add_part({path, id, from}, inode, *bytes));
  return count(bytes->size());
}

Status Repacker::add_directory(const std::string& path, const Inode& inode) {
  if (path.size() > kMaxPathBytes) return {};
  return packer_.add_file((path.empty() ? "." : path) + "/", inode, {}, {});
}

void Repacker::leave_behind(const Container& container) {
  report_.damage.push_back({"", fmt::format("{} holds files of a damaged leaf; run 'packfs repair'",
                                            container_format::object_name(container))});
  report_.damaged_containers.insert(container.id);
}

Status Repacker::commit_content(CommitBuilder& commit, const PackedContent& packed) const {
  const auto found = folds_.find(packed.id);
  if (found == folds_.end()) return commit.move(packed);
  const Fold& fold = found->second;
  const auto [from, until] = std::pair(fold.extent.offset, fold.extent.end());
  TreeEditor tree(commit.overlay());
  auto inode = TRY(tree.find_inode(fold.ino));
  const bool unchanged =
      inode && (inode->size == fold.file_size || (from < until && until <= inode->size)) &&
      clip_all(TRY(tree.extents(*inode, from, until)), from, until) == fold.replaced;
  if (!unchanged) return {};
  commit.add(packed);
  TRY(tree.place(*inode, fold.extent));
  tree.save(*inode);
  return {};
}

Status Repacker::commit_ended() {
  for (const PackedContainer& packed : packer_.take()) {
    std::span<const PackedContent> rest = packed.contents;
    do {
      const auto slice = rest.first(std::min(rest.size(), kContentsPerCommit));
      rest = rest.subspan(slice.size());
      TRY(volume_.committer().commit(CommitKind::kRepack, [&](CommitBuilder& commit) -> Status {
        TRY(commit.add(packed));
        for (const PackedContent& content : slice) TRY(commit_content(commit, content));
        return {};
      }));
    } while (!rest.empty());
    for (const PackedContent& content : packed.contents) folds_.erase(content.id);
    report_.written_bytes += packed.record.stored_bytes;
    ++report_.written_containers;
    if (packer_.dedupes())
      TRY(volume_.committed().content_index().catch_up([&](auto...) { return count(0); }));
    TRY(volume_.replication().wait_if_far_behind([&](auto...) { return count(0); }));
  }
  return {};
}

Status Repacker::finish(std::span<const Container> inputs) {
  TRY(packer_.end_container());
  TRY(commit_ended());
  return volume_.committer().commit(CommitKind::kRepack, [&](CommitBuilder& commit) -> Status {
    for (const Container& input : inputs) {
      if (input.weight == 0) TRY(commit.review(input.id));
    }
    for (const ContainerId id : relinked_) TRY(commit.release_links(id));
    return {};
  });
}

}  // namespace packfs

#include "packer/engine/commit/sealer.h"

#include <algorithm>

#include "base/logging.h"
#include "index/tree/path_finder.h"
#include "index/tree/tree_editor.h"

namespace packfs {
namespace {

constexpr uint64_t kCacheBytes = 8 * kMiB;

uint64_t bytes_where(const std::vector<Extent>& extents, bool (Extent::*counts)() const) {
  uint64_t bytes = 0;
  for (const Extent& extent : extents) bytes += (extent.*counts)() ? extent.length : 0;
  return bytes;
}

Dedupe dedupe_for(const Settings& settings, uint64_t copy_budget_bytes) {
  if (!settings.dedupes()) return Dedupe::kOff;
  return copy_budget_bytes > 0 ? Dedupe::kWithStore : Dedupe::kWithinOwn;
}

class Sealer {
 public:
  Sealer(CommittedState& committed, CommitBuilder& commit, std::shared_ptr<const LogReader> log,
         const Settings& settings, uint64_t copy_budget_bytes)
      : copy_budget_bytes_(copy_budget_bytes),
        commit_(commit),
        settings_(settings),
        sources_{commit.base(), std::move(log)},
        reader_(committed, kCacheBytes, /*decode_ahead=*/false),
        tree_(commit.overlay()),
        paths_(commit.overlay()),
        partitions_(settings),
        packer_(committed,
                {commit.head().commit.number, compression_for(settings, false), false,
                 settings.block_bytes, commit.head().commit.time.seconds,
                 dedupe_for(settings, copy_budget_bytes)},
                partitions_) {}

  Result<Sealed> run() {
    TRY(find_changed());
    // Packing order is listing order, directory by directory.
    for (const Ino directory : TRY(partitions_.packing_order(changed_, paths_))) {
      auto& files = changed_[directory];
      std::ranges::sort(files);
      for (const auto& [cookie, ino] : files) TRY(pack(ino));
    }
    TRY(packer_.end_container());
    for (const PackedContainer& packed : packer_.take()) {
      TRY(commit_.add(packed));
      for (const PackedContent& content : packed.contents) commit_.add(content);
      sealed_.pins.push_back(packed.pin);
    }
    return sealed_;
  }

 private:
  Status find_changed() {
    for (const auto& [key, value] : commit_.overlay().edits()) {
      const keys::TreeKey parsed = keys::parse_tree(key);
      if (parsed.part != keys::Part::kInode || value.empty()) continue;
      const Inode inode = TRY(decode_inode(parsed.ino, unstamp(value).body));
      if (inode.is_directory() || S_ISSOCK(inode.mode)) continue;
      partitions_.count(TRY(Partitions::path_of(inode.link.parent, paths_)),
                        bytes_where(TRY(tree_.extents(inode)), &Extent::in_log));
      changed_[inode.link.parent].emplace_back(inode.link.cookie, inode.ino);
    }
    return {};
  }

  Status pack(Ino ino) {
    Inode inode = TRY(tree_.inode(ino));
    const std::vector<Extent> extents = TRY(tree_.extents(inode));
    const std::string path = TRY(member_path(paths_, inode));
    std::optional<std::string> bytes;
    if (TRY(should_flatten(inode, extents)) && afford_copying(extents)) {
      // Where a part of it is damaged, the rest is saved piece by piece.
      auto read = reader_.read(sources_, extents, 0, inode.is_file() ? inode.size : 0);
      if (read) bytes = std::move(*read);
      // A remote store that does not answer must not hold sealing up, so nothing more is copied.
      if (!read && !read.failed_with(kDamaged)) copy_budget_bytes_ = 0;
    }
    TRY(bytes ? pack_whole(path, inode, *bytes) : pack_parts(path, inode, extents));
    tree_.save(inode);
    return {};
  }

  Result<bool> should_flatten(const Inode& inode, const std::vector<Extent>& extents) const {
    if (!inode.is_file() || inode.size == 0) return inode.head.content == kNoContent;
    if (!is_dense(inode, extents)) return false;
    if (inode.size > largest_new_member(settings_)) return false;
    if (inode.size > settings_.small_file_bytes)
      return std::ranges::all_of(extents, &Extent::in_log);
    if (!inode.head.sealed() || inode.head.length != inode.size) return true;
    return TRY(load_content(commit_.overlay(), inode.head.content)).size != inode.size;
  }

  // Copying must stay in proportion to what was written, or each small append would cost the file.
  bool afford_copying(const std::vector<Extent>& extents) {
    constexpr uint64_t kAlwaysCopiedBytes = 16 * kKiB;
    const uint64_t bytes = bytes_where(extents, &Extent::sealed);
    if (bytes > std::min(copy_budget_bytes_,
                         kAlwaysCopiedBytes + 2 * bytes_where(extents, &Extent::in_log)))
      return false;
    copy_budget_bytes_ -= bytes;
    return true;
  }

  Status pack_whole(const std::string& path, Inode& inode, std::string_view bytes) {
    for (const Extent& extent : TRY(packer_.add_file(path, inode, bytes)))
      TRY(tree_.place(inode, extent));
    return packer_.add_hard_links(path, inode, tree_, paths_);
  }

  Status pack_parts(const std::string& path, Inode& inode, const std::vector<Extent>& extents) {
    PartCutter parts(packer_, path, inode);
    for (const Extent& extent : extents) {
      if (!extent.in_log()) continue;
      const auto bytes = reader_.read(sources_, {&extent, 1}, extent.offset, extent.end());
      if (bytes.failed_with(kDamaged)) {
        log_error(fmt::format("{}: {}", printable(path), bytes.error().message));
        sealed_.lost_in.insert(inode.ino);
        TRY(tree_.place(inode, {extent.offset, extent.length, kLostContent}));
      } else {
        TRY(bytes ? parts.add(extent.offset, *bytes) : fail(bytes.error()));
      }
    }
    TRY(parts.finish());
    for (const Extent& extent : parts.extents()) TRY(tree_.place(inode, extent));
    return {};
  }

  uint64_t copy_budget_bytes_;
  CommitBuilder& commit_;
  const Settings& settings_;
  const Sources sources_;
  ContentReader reader_;
  TreeEditor tree_;
  PathFinder paths_;
  Partitions partitions_;
  Packer packer_;
  std::map<Ino, std::vector<std::pair<Cookie, Ino>>> changed_;  // by directory
  Sealed sealed_;
};

}  // namespace

Result<Sealed> pack_unsealed(CommittedState& committed, CommitBuilder& commit,
                             std::shared_ptr<const LogReader> log, const Settings& settings,
                             uint64_t copy_budget_bytes) {
  // Writers may be waiting, so a large store is indexed a part at each seal.
  const Progress briefly = [parts = 0](auto...) mutable -> Status {
    return ++parts < 4 ? Status() : fail(ECANCELED);
  };
  if (settings.dedupes()) std::ignore = committed.content_index().catch_up(briefly);
  return Sealer(committed, commit, std::move(log), settings, copy_budget_bytes).run();
}

}  // namespace packfs

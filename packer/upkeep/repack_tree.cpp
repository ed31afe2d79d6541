#include "packer/upkeep/repack.h"

namespace packfs {
namespace {

class TreeRewrite {
 public:
  TreeRewrite(Repacker& repacker, std::string path) : repacker_(repacker), path_(std::move(path)) {}

  Status run() {
    const Inode top = TRY(tree().resolve(path_));
    const auto old = TRY(all_records<Container>(repacker_.state(), keys::kContainers));
    TRY(repacker_.load_snapshots());
    std::map<std::string, Ino> partitions;
    TRY(tree().walk(top.ino, path_, [&](const std::string& path, Link link, const Inode& inode) {
      if (inode.is_directory() && repacker_.partitions().of(path) == path)
        partitions[path] = inode.ino;
      if (is_member(link, inode)) repacker_.expect(directory_of(path), inode.allocated);
      return true;
    }));
    repacker_.begin(bytes_per_weight(old));

    TRY(write_group(repacker_.partitions().group(path_), path_, top.ino));
    if (!repacker_.partitions().group(path_).empty()) TRY(write_group("", path_, top.ino));
    for (const auto& [path, ino] : partitions) {
      if (!repacker_.partitions().group(path).empty()) TRY(write_group(path, path, ino));
    }
    // Last, or files untarred later would change their times or be refused by their modes.
    TRY(repacker_.add_directory(path_, top));
    TRY(tree().walk(top.ino, path_, [&](auto& path, Link, const Inode& inode) -> Result<bool> {
      if (inode.is_directory()) TRY(repacker_.add_directory(path, inode));
      return true;
    }));
    return repacker_.finish(old);
  }

 private:
  const Tree& tree() const { return repacker_.tree(); }

  static bool is_member(Link link, const Inode& inode) {
    return link == inode.link && !inode.is_directory() && !S_ISSOCK(inode.mode);
  }

  Status write_group(std::string_view group, const std::string& top_path, Ino top) {
    return tree().walk(
        top, top_path, [&](auto& path, Link link, const Inode& inode) -> Result<bool> {
          if (is_member(link, inode) && repacker_.partitions().group(directory_of(path)) == group) {
            TRY(write_file(
                path.size() > kMaxPathBytes ? container_format::unnamed_path(inode.ino) : path,
                inode));
          }
          // Small partitions can lie inside large ones, so the shared group looks everywhere.
          return group.empty() || repacker_.partitions().group(path) == group;
        });
  }

  Status write_file(const std::string& path, const Inode& inode) {
    const std::vector<Extent> extents = TRY(tree().extents(inode));
    const bool whole = TRY(repacker_.is_tidy(inode, extents)) ||
                       (is_dense(inode, extents) && repacker_.may_fold(inode.ino));
    if (whole && TRY(repacker_.add_file(path, inode, extents))) return {};
    std::set<ContentId> contents;
    for (const Extent& extent : extents) {
      if (extent.sealed()) contents.insert(extent.content);
    }
    for (const ContentId id : contents) TRY(repacker_.move_content(id));
    return {};
  }

  Repacker& repacker_;
  const std::string path_;
};

}  // namespace

Status rewrite_tree(const RepackContext& context, const std::string& path, bool archive) {
  return context.repack(archive, context.volume.now().seconds,
                        [&](Repacker& repacker) { return TreeRewrite(repacker, path).run(); });
}

}  // namespace packfs

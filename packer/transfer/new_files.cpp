#include "packer/transfer/new_files.h"

#include "index/tree/path.h"

namespace packfs {

LeafFile leaf_file_of(const Item& item, const PackedContent& packed) {
  return {.content = packed.id,
          .name = std::string(base_name(item.path)),
          .mode = item.mode,
          .uid = item.uid,
          .gid = item.gid,
          .size = item.size,
          .atime = item.atime,
          .mtime = item.mtime,
          .container = packed.content.container,
          .offset = packed.content.offset,
          .hash = packed.content.hash};
}

Result<std::optional<Ino>> NewFiles::add(Ino directory, const Item& item,
                                         const PackedContent& packed) {
  if (!directory_ || directory_->ino != directory) {
    settle();
    directory_ = TRY(tree_.inode(directory));
    was_empty_ = directory_->size == 0;
    totals_ = TRY(tree_.totals());
  }
  const std::string_view name = base_name(item.path);
  if ((!was_empty_ && TRY(tree_.find_entry(directory, name))) ||
      !names_.insert(checksum(name, directory)).second)
    return std::optional<Ino>();
  const Ino ino = totals_.next_id++;
  ++totals_.files;
  totals_.logical_bytes += item.size;
  ++directory_->size;
  directory_->mtime = directory_->ctime = time_;
  directory_->arrived_seconds = time_.seconds;
  LeafFile& file = files_.emplace_back(directory, leaf_file_of(item, packed)).second;
  file.ino = file.cookie = ino;
  file.ctime = time_;
  file.arrived_seconds = time_.seconds;
  return std::optional(ino);
}

void NewFiles::settle() {
  if (!directory_) return;
  tree_.save(*directory_);
  tree_.save(totals_);
  directory_.reset();
}

}  // namespace packfs

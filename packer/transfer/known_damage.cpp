#include "packer/transfer/known_damage.h"

namespace packfs {

KnownDamage::KnownDamage(Volume& volume)
    : volume_(volume), any_(!volume.health().damage().empty()) {
  for (const Container& each :
       volume.health().damaged_containers().value_or(std::vector<Container>()))
    containers_.insert(each.id);
}

Result<bool> KnownDamage::harms(const Inode& file) const {
  if (!any_ || !file.is_file()) return false;
  const View view = volume_.reader().view();
  const auto inode = TRY(view.tree().find_inode(file.ino));
  if (!inode) return false;
  for (const Extent& extent : TRY(view.tree().extents(*inode))) {
    const bool suspect =
        extent.sealed() ? containers_.contains(
                              TRY(load_content(*view.sources().state, extent.content)).container)
                        : extent.content == kLostContent;
    if (suspect &&
        volume_.reader().read(view, file.ino, extent.offset, extent.length).failed_with(kDamaged))
      return true;
  }
  return false;
}

}  // namespace packfs

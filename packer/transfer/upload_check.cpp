#include "packer/transfer/upload_check.h"

#include "packer/engine/storage/container_check.h"

namespace packfs {

Status UploadCheck::check_metadata(const Progress& progress) {
  const auto lock = TRY(volume_.maintainer().take(progress));
  const State::Pointer state = volume_.state();
  TRY(volume_.flush(progress));
  TRY(volume_.backend().verify_remote_timeline(*state));
  for (const Container& object : TRY(all_objects(*state))) {
    if (!holds_leaves(object.id)) continue;
    TRY(progress("checking the upload", 0, 0));
    TRY(check_container(volume_.committed().store(), object, /*data=*/true));
  }
  return {};
}

Status UploadCheck::check_file(const Table& state, const Inode& file) {
  if (!file.is_file()) return {};
  for (const Extent& extent : TRY(Tree(state).extents(file, 0, file.size))) {
    const ContainerId id = TRY(load_content(state, extent.content)).container;
    if (!verdicts_.contains(id)) {
      const Container container = TRY(load_container(state, id));
      verdicts_[id] = check_container(volume_.committed().store(), container, /*data=*/true);
    }
    if (const Status& sound = verdicts_[id]; !sound)
      return fail(sound.error().code, "its uploaded copy is in doubt: {}", sound.error().message);
  }
  return {};
}

}  // namespace packfs

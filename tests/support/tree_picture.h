#pragma once

#include "tests/support/test_store.h"

namespace packfs {

// All that a user can tell of each path: its inode, number included, and its bytes.
using TreePicture = std::map<std::string, std::string>;

inline TreePicture picture_of(Volume& volume, const View& view) {
  TreePicture picture;
  must(view.tree().walk(
      kRootIno, "", [&](const std::string& path, Link link, const Inode& inode) -> Result<bool> {
        picture[path] = fmt::format(
            "inode {}, cookie {}, mode {:o}, {} links, times {} and {}, bytes {:x}", inode.ino,
            link.cookie, inode.mode, inode.links, inode.mtime.seconds, inode.ctime.seconds,
            inode.is_file() ? checksum(TRY(volume.reader().read(view, inode.ino, 0, kMaxFileBytes)))
                            : 0);
        return true;
      }));
  return picture;
}

inline TreePicture picture_of(const TestStore& store) {
  return picture_of(*store.volume, store.volume->reader().view());
}

inline TreePicture picture_at(const TestStore& store, CommitNumber commit) {
  return picture_of(*store.volume, must(store.volume->reader().view_at(commit)));
}

}  // namespace packfs

#pragma once

#include <functional>
#include <mutex>

#include "packer/engine/committer.h"

namespace packfs {

// Changes the tree behind the kernel's back, a commit at a time, as restore, expire and import do.
// Thread-safe.
class BulkEditor {
 public:
  using Edit = std::function<Status(Overlay& tree, Time time)>;
  // Told of each entry, or with no name each inode, that a cache must forget.
  using Invalidator = std::function<void(Ino ino, std::string_view name)>;

  BulkEditor(const Committer::Parts& parts, Committer& committer)
      : parts_(parts), committer_(committer) {}

  // Commits what `edit` applies to the tree, all or nothing. Other writers wait meanwhile. The
  // extents that it writes must be sealed, or be of contents that `add_contents` then adds.
  // That may add whole files too.
  Status commit(CommitKind kind, const Edit& edit, const Committer::Build& add_contents = {});

  // One such commit of any size, in bounded memory. `steps` calls its argument for each part of it,
  // and stops at the first failure.
  using Step = std::function<Status(const Edit&, const Committer::Build& add_contents)>;
  Status commit_in_steps(CommitKind kind, const StoreDirectory& directory,
                         const std::function<Status(const Step&)>& steps);

  // Set it before any other thread uses the volume. It is called while writers run again.
  void set_invalidator(Invalidator invalidator) { invalidator_ = std::move(invalidator); }

 private:
  using Keys = std::vector<std::string>;

  // Returns the keys that a cache of the tree up to the inode `first_new` must forget.
  Result<Keys> build(CommitBuilder& commit, Time time, Ino first_new, const Edit& edit,
                     const Committer::Build& add_contents);
  void invalidate(const Keys& stale_keys);

  const Committer::Parts parts_;
  Committer& committer_;
  Invalidator invalidator_ = [](Ino, std::string_view) {};
  // Invalidating waits out the look-ups that may yet hold a removed inode, so no other edit may
  // reclaim that first.
  std::mutex mutex_;
};

}  // namespace packfs

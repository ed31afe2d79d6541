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
  // The kernel's cache of the tree. It gets one call at a time.
  struct Cache {
    // Told before a commit of each entry, or with no name each inode, that it will make stale.
    std::function<void(Ino ino, std::string_view name)> note_stale = [](Ino, std::string_view) {};
    // Called afterwards, while writers run again.
    std::function<void()> drop_stale = [] {};
  };

  BulkEditor(const Committer::Parts& parts, Committer& committer)
      : parts_(parts), committer_(committer) {}

  // Commits what `edit` applies to the tree, all or nothing. Other writers wait meanwhile. The
  // extents that it writes must be sealed, or be of contents that `add_contents` then adds.
  // That may add whole files too, and edit what is not part of the tree.
  Status commit(CommitKind kind, const Edit& edit, const Committer::Build& add_contents = {});

  // One such commit of any size, in bounded memory. `steps` calls its argument for each part of it,
  // and stops at the first failure.
  using Step = std::function<Status(const Edit&, const Committer::Build& add_contents)>;
  Status commit_in_steps(CommitKind kind, const StoreDirectory& directory,
                         const std::function<Status(const Step&)>& steps);

  // For a step that changes what the kernel knows under another number, as in a snapshot.
  void note_stale(uint64_t node, std::string_view name) const { cache_.note_stale(node, name); }

  // Set it before any other thread uses the volume.
  void set_cache(Cache cache) {
    cache_ = std::move(cache);
    serves_kernel_ = true;
  }
  // For what an earlier process has noted, and has not lived to drop.
  void drop_stale() {
    const std::lock_guard lock(mutex_);
    cache_.drop_stale();
  }

 private:
  Status build(CommitBuilder& commit, Time time, const Edit& edit,
               const Committer::Build& add_contents);
  Status reclaim_new_orphans(Overlay& tree, Time time);
  Status check_quota(CommitKind kind, const Totals& after) const;
  Status conclude(Status committed);

  const Committer::Parts parts_;
  Committer& committer_;
  Cache cache_;
  bool serves_kernel_ = false;
  // Invalidating waits out the look-ups that may yet hold a removed inode, so no other edit may
  // reclaim that first.
  std::mutex mutex_;
};

}  // namespace packfs

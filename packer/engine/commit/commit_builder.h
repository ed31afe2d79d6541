#pragma once

#include <map>

#include "index/table/overlay.h"
#include "packer/engine/commit/packer.h"
#include "packer/engine/commit/state.h"
#include "packer/engine/leaves/leaf_editor.h"
#include "packer/format/feed_format.h"

namespace packfs {

// The next commit, while it is put together. Callers edit the tree and say where contents are;
// finish derives all the bookkeeping from the difference to the base. Not thread-safe.
class CommitBuilder {
 public:
  CommitBuilder(State::Pointer base, CommitKind kind, Time time);

  const State::Pointer& base() const { return base_; }
  Overlay& overlay() { return overlay_; }
  Head& head() { return head_; }

  bool is_empty() const { return overlay_.edits().empty() && !leaf_edit_; }
  // Makes it a commit even if nothing else changes.
  void force() { overlay_.put(std::string(keys::kHead), encode(head_)); }
  // Adds a container, unless it is there, and notes its copies in their lenders.
  Status add(const PackedContainer& packed);
  // Says that its links are not needed any more, or are in another container now.
  Status release_links(ContainerId id);
  // Has finish retire a container, if nothing needs it.
  Status review(ContainerId id);
  // Adds a content. It lasts only if the tree refers to it by the time of finish.
  void add(const PackedContent& packed);
  // Gives a content its new place, unless it has died since it was copied.
  Status move(const PackedContent& packed);

  // Adds a new file, with its content, at far less cost than its rows. Its numbers must be above
  // those of the directory's other new files, and nothing sees it until it is published. The caller
  // counts it in its directory and in the totals, and adds its container.
  void add(Ino directory, LeafFile file);
  const std::map<Ino, LeafFiles>& new_files() const { return new_files_; }

  // Leaves that need not be written, if they turn out to hold a run of the new files. By the id of
  // their first content.
  std::map<ContentId, ReadyLeaf>& ready_leaves() { return ready_leaves_; }

  // For work on the leaves themselves, which is done after finish and before new files join them.
  using LeafEdit = std::function<Status(LeafEditor&)>;
  LeafEdit& leaf_edit() { return leaf_edit_; }

  // The feed, until it is known which files are in leaves: see feed_writer.h.
  struct Feed {
    TreeChanges changes;
    bool deferred = false;
    std::vector<std::pair<Event, Ino>> events;
  };
  std::optional<Feed>& feed() { return feed_; }
  // Set if this is one step of a StepwiseCommit: the blocks of feed that the steps have so far.
  std::optional<uint64_t>& feed_blocks_of_steps() { return feed_blocks_of_steps_; }

  // Stamps the tree's new records, moves the old ones to history if `keep_history` or a snapshot
  // wants them, counts references, and retires the containers that nothing needs.
  Status finish(bool keep_history);
  std::vector<Container>& retired() { return retired_; }

 private:
  Status finish_tree(bool keep_history);
  Status finish_history();
  Status finish_contents();
  Status refer(ContentId id, const std::function<void(Content&)>& change);

  State::Pointer base_;
  Overlay overlay_;
  Head head_;
  std::map<Ino, LeafFiles> new_files_;
  std::map<ContainerId, uint64_t> new_files_weight_;
  std::map<ContentId, ReadyLeaf> ready_leaves_;
  LeafEdit leaf_edit_;
  std::optional<Feed> feed_;
  std::optional<uint64_t> feed_blocks_of_steps_;
  std::vector<Container> retired_;
};

}  // namespace packfs

#pragma once

#include "index/table/overlay.h"
#include "packer/engine/commit/packer.h"
#include "packer/engine/commit/state.h"

namespace packfs {

// The next commit, while it is put together. Callers edit the tree and say where contents are;
// finish derives all the bookkeeping from the difference to the base. Not thread-safe.
class CommitBuilder {
 public:
  CommitBuilder(State::Pointer base, CommitKind kind, Time time);

  const State::Pointer& base() const { return base_; }
  Overlay& overlay() { return overlay_; }
  Head& head() { return head_; }

  bool is_empty() const { return overlay_.edits().empty(); }
  // Makes it a commit even if nothing else changes.
  void force() { overlay_.put(std::string(keys::kHead), encode(head_)); }
  // Adds a container, unless it is there.
  Status add(const Container& container);
  // Has finish retire a container, if nothing needs it.
  Status review(ContainerId id);
  // Adds a content. It lasts only if the tree refers to it by the time of finish.
  void add(const PackedContent& packed);
  // Gives a content its new place, unless it has died since it was copied.
  Status move(const PackedContent& packed);

  // Stamps the tree's new records, moves the old ones to history if `keep_history` or a snapshot
  // wants them, counts references, and retires the containers that nothing needs.
  Status finish(bool keep_history);
  const std::vector<Container>& retired() const { return retired_; }

 private:
  Status finish_tree(bool keep_history);
  Status finish_history();
  Status finish_contents();
  Status refer(ContentId id, const std::function<void(Content&)>& change);

  State::Pointer base_;
  Overlay overlay_;
  Head head_;
  std::vector<Container> retired_;
};

}  // namespace packfs

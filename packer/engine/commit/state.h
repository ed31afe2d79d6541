#pragma once

#include <atomic>
#include <memory>

#include "index/tree/commit_records.h"
#include "packer/engine/leaves/leaf_table.h"
#include "packer/engine/storage/timeline.h"

namespace packfs {

// Everything as of one commit. It reads rows from the index, and from the timeline where the index
// is absent or fails, and adds those that leaves stand for. While it exists, its containers and
// leaf objects are not deleted. Immutable and thread-safe.
class State final : public Table {
 public:
  using Pointer = std::shared_ptr<const State>;

  // `index` may be null. `index_failed` is set when reading it fails.
  State(const Head& head, Timeline timeline, std::shared_ptr<LeafReader> leaves,
        std::shared_ptr<const Table> index = nullptr,
        std::shared_ptr<std::atomic<bool>> index_failed = nullptr);

  Result<std::string> get(std::string_view key) const override { return leaves_.get(key); }
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override {
    return leaves_.seek(prefix, from);
  }

  // See LeafTable for what that cannot seek, and for how to visit all of it.
  const LeafTable& leaves() const { return leaves_; }
  // What is stored as rows, without the files in leaves.
  const Table& rows() const { return leaves_.rows(); }

  // Fails with ERANGE unless the tree at that commit is retained, or has a snapshot.
  Status check_retains(CommitNumber number) const;

  const Head& head() const { return head_; }
  CommitNumber commit() const { return head_.commit.number; }
  const Timeline& timeline() const { return *timeline_; }
  const Table* index() const { return index_.get(); }

 private:
  Head head_;
  std::shared_ptr<const Timeline> timeline_;
  std::shared_ptr<const Table> index_;
  LeafTable leaves_;
};

}  // namespace packfs

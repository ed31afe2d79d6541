#pragma once

#include "index/table/table.h"
#include "index/tree/records.h"

namespace packfs {

// The tree as it was at a commit, looked up in a later table that still retains that commit.
// Serves the tree's keys only.
class PastTable final : public Table {
 public:
  // With `is_present`, that table is at this very commit, which spares every look at history.
  PastTable(std::shared_ptr<const Table> present, CommitNumber commit, bool is_present = false)
      : present_(std::move(present)), commit_(commit), is_present_(is_present) {}

  Result<std::string> get(std::string_view key) const override;
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override;

  const Table& present() const { return *present_; }

 private:
  std::shared_ptr<const Table> present_;
  CommitNumber commit_;
  bool is_present_;
};

}  // namespace packfs

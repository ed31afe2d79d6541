#pragma once

#include "packer/engine/leaves/leaf_reader.h"
#include "packer/engine/leaves/leaf_rows.h"

namespace packfs {

struct Leaf {
  LeafRecord record;
  std::shared_ptr<const LeafFiles> files;

  FileRows rows(size_t index) const {
    return {record.directory, (*files)[index], record.fate(index)};
  }
};

// The stored rows, together with those that leaves stand for. No key is in both. So the tree and
// its history read the same, whichever files are in leaves. Immutable and thread-safe.
//
// In place of the files of a damaged leaf, a listing has one entry that leads to kUnreadableIno.
class LeafTable final : public Table {
 public:
  LeafTable(std::shared_ptr<const Table> rows, std::shared_ptr<LeafReader> reader);

  Result<std::string> get(std::string_view key) const override;
  // Leaves keep only the entries of one directory in order. A cursor fails with ENOTSUP if it would
  // cover other rows of theirs, but for the versions of one key.
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override;

  // These pass over damaged leaves, and visit in no particular order.
  using RowVisitor = std::function<Status(std::string_view key, std::string_view value)>;
  // The rows of history, without those of files in leaves that are not `wanted`. That is told a
  // commit no earlier than the file's birth, so that the leaf need not be read.
  using Wanted = std::function<bool(CommitNumber born_by, CommitNumber ended)>;
  Status scan_history(const Wanted& wanted, const RowVisitor& visit) const;
  Status scan_contents(ContentId first, ContentId last,
                       const std::function<Status(ContentId, const Content&)>& visit) const;

  const Table& rows() const { return *rows_; }
  // Null if there is none.
  Result<std::shared_ptr<const Leaf>> open(LeafId id) const;
  Result<std::shared_ptr<const Leaf>> open(LeafRecord record) const;

  struct Place {
    std::shared_ptr<const Leaf> leaf;  // null if no leaf has it
    size_t index = 0;
  };
  Result<Place> find(const RowSubject& subject) const;

 private:
  Place find_in_last_leaf(const RowSubject& subject) const;
  Result<LeafId> leaf_of(const RowSubject& subject) const;
  Result<std::string> get_unreadable(const RowSubject& subject) const;

  const std::shared_ptr<const Table> rows_;
  const std::shared_ptr<LeafReader> reader_;
  const uint64_t serial_;
};

}  // namespace packfs

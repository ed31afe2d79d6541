#pragma once

#include "base/crypto/record_cipher.h"
#include "base/disk.h"
#include "index/table/table.h"

namespace packfs {

// The LevelDB copy of the committed state. After a crash it holds the state at some commit, or
// no head record. After any failure, write no more and open it anew. Thread-safe, with one writer.
class Index : public std::enable_shared_from_this<Index> {
 public:
  // Creates an empty index if there is none. Fails with kDamaged if its files are bad. With a
  // cipher, its files are encrypted.
  static Result<std::shared_ptr<Index>> open(Disk& disk, const std::string& directory,
                                             uint64_t cache_bytes,
                                             std::shared_ptr<const RecordCipher> cipher = nullptr);
  ~Index();

  // The present state, unchanged by later writes. It keeps the index open.
  std::shared_ptr<const Table> snapshot() const;

  // Applies puts and deletes atomically.
  Status apply(Cursor& edits);
  // The same in bounded memory, but not atomically: until it is done the index has no head record.
  Status apply_many(Cursor& edits);
  // Gives back the space of deleted keys, a part at a time.
  Status compact(const Progress& progress);

 private:
  struct Level;
  class SnapshotTable;

  Index();

  std::unique_ptr<Level> level_;
};

}  // namespace packfs

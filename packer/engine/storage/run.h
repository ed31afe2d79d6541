#pragma once

#include "base/lru_cache.h"
#include "index/table/table.h"
#include "packer/engine/storage/notes.h"
#include "packer/format/run_format.h"
#include "packer/objects/object_store.h"

namespace packfs {

// What the open runs of one store share.
struct RunCache {
  explicit RunCache(uint64_t bytes, std::shared_ptr<DamageNotes> notes = nullptr)
      : blocks(bytes), damage(std::move(notes)) {}

  // Keyed by a number unique to the open run, and the block.
  LruCache<std::pair<uint64_t, size_t>, run_format::Block> blocks;
  std::shared_ptr<DamageNotes> damage;  // may be null
};

// One run of the timeline, read by range. What is damaged in one copy of a checkpoint is read from
// the other. Thread-safe.
class Run {
 public:
  using Pointer = std::shared_ptr<const Run>;

  static Result<Pointer> open(ObjectStore& store, run_format::Range range,
                              std::shared_ptr<RunCache> cache);

  // Writes `edits` (a checkpoint: without deletions) and reads them back. Fails with EEXIST if the
  // run exists; after another failure it may.
  static Result<Pointer> write(ObjectStore& store, const run_format::Identity& identity,
                               Cursor& edits, std::shared_ptr<RunCache> cache,
                               const Progress& progress = no_progress);

  const run_format::Summary& summary() const { return summary_; }
  const run_format::Identity& identity() const { return summary_.identity; }
  // Of its first copy.
  std::string name() const { return run_format::object_names(range()).front(); }
  run_format::Range range() const { return summary_.identity.range; }

  // Nothing if the run does not touch `key`; empty if it deletes it.
  Result<std::optional<std::string>> find(std::string_view key) const;
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const;

  // Reads every byte of every copy.
  Status verify(const Progress& progress = no_progress) const;
  // Writes a copy that has been verified as the object `name`.
  Status copy_to(ObjectStore& store, const std::string& name) const;
  Status verify_copy(const Readable& copy, const Progress& progress = no_progress) const;
  // Writes a checkpoint's copy that is missing, as after a crash between the two.
  Status complete(ObjectStore& store) const;

 private:
  class RunCursor;

  Run() = default;

  void note_damage(const Error& error) const;
  size_t block_for(std::string_view key) const;
  Result<run_format::Block> read_block(const Readable& copy, size_t index) const;
  Result<std::shared_ptr<const run_format::Block>> block(size_t index) const;

  std::vector<std::shared_ptr<const Readable>> copies_;
  run_format::Summary summary_;
  std::shared_ptr<RunCache> cache_;
  uint64_t cache_id_ = 0;
};

}  // namespace packfs

#pragma once

// The records beside the tree: where contents are, and which commits and snapshots exist.
// Only commits change them, and they have no past versions.

#include <optional>
#include <set>

#include "index/table/table.h"
#include "index/tree/keys.h"
#include "index/tree/records.h"

namespace packfs {

using ContainerId = uint64_t;

// Set in the id of an object that holds leaves. Those have the records of containers, and are
// pinned, checked and copied alike. Their contents are leaves, and their weights stored bytes.
inline constexpr ContainerId kHoldsLeaves = uint64_t{1} << 62;
inline bool holds_leaves(ContainerId id) { return (id & kHoldsLeaves) != 0; }

inline constexpr uint64_t kMaxContentBytes = uint64_t{4} << 20;
// A container ends when it has this many, whatever their size.
inline constexpr uint64_t kMostContents = uint64_t{1} << 20;

struct Content {
  ContainerId container = 0;
  uint64_t references = 0;       // extents of the tree
  uint64_t past_references = 0;  // extents in history
  uint64_t file_offset = 0;      // with `owner`, only names the member at a repack
  Ino owner = 0;
  uint64_t offset = 0;  // in the container's tar stream
  uint64_t size = 0;
  uint64_t hash = 0;

  PACKFS_FIELDS(container, references, past_references, file_offset, owner, offset, size, hash)

  // Its share of a container: with a tar header, so that an empty one counts too.
  uint64_t weight() const { return size + 512; }
};

// Parts of a container's weight. A copy is a content that lies in another's bytes, and a link is
// the member that gives tar its name.
struct Sharing {
  uint64_t copy_weight = 0;
  uint64_t link_weight = 0;  // needed until a repack has gone through the links
  PACKFS_FIELDS(copy_weight, link_weight)
};

struct Container {
  ContainerId id = 0;
  CommitNumber generation = 0;  // the commit whose names its members have
  uint64_t stored_bytes = 0;
  uint64_t frames = 0;
  uint64_t seek_table_hash = 0;  // of a leaf object: that of all its bytes
  ContentId first_content = 0;   // the ids of its contents lie in this range, among others
  ContentId last_content = 0;
  uint64_t weight = 0;  // of all contents as packed; the rest of it is dead
  uint64_t live_weight = 0;
  uint64_t history_weight = 0;
  int64_t newest_seconds = 0;  // when its newest data was sealed
  bool archived = false;
  std::string partition;  // empty unless all it holds is of one partition

  Trailing<Sharing> sharing;  // only if deduplication has touched it
  PACKFS_FIELDS(id, generation, stored_bytes, frames, seek_table_hash, first_content, last_content,
                weight, live_weight, history_weight, newest_seconds, archived, partition, sharing)

  Sharing shared() const { return sharing.value_or(Sharing()); }
  void add_shared(Sharing more);
  uint64_t content_weight() const { return live_weight + history_weight; }
  uint64_t needed_weight() const { return content_weight() + shared().link_weight; }
  // The stored bytes that this accounts for. Where there are copies it is the most that it can be,
  // as nothing tells whether what has died was the last to need its bytes.
  uint64_t needed_bytes() const;
  // The share of those for a part of the needed weight.
  double bytes_for(uint64_t part_weight) const;
};

enum class CommitKind : uint8_t {
  kCreate,
  kSeal,
  kRepack,
  kClean,
  kSnapshot,
  kRepair,
  kRestore,
  kExpire,
  kImport,
  // These two are not in format 1.
  kRemove,
  kErase
};

struct Commit {
  CommitNumber number = 0;
  uint64_t hash = 0;  // covers the parent's, so it identifies the whole line of commits
  Time time;
  CommitKind kind = CommitKind::kCreate;
  uint64_t files = 0;  // its events, but for directories'; for a repack, contents moved
  uint64_t bytes = 0;  // packed

  PACKFS_FIELDS(number, hash, time, kind, files, bytes)
};

struct Snapshot {
  std::string name;
  uint64_t id = 0;  // small, and not reused
  CommitNumber commit = 0;
  Time time;

  PACKFS_FIELDS(name, id, commit, time)
};

struct Head {
  uint64_t store_id = 0;
  Commit commit;
  uint64_t log_position = 0;  // the log before this is in the commits
  ContentId next_content = kFirstContent;
  ContainerId next_container = 1;
  uint64_t next_snapshot = 1;
  CommitNumber oldest_state = 0;  // states before this are gone, but for snapshots
  CommitNumber feed_after = 0;    // the feed has the changes of every later commit

  PACKFS_FIELDS(store_id, commit, log_position, next_content, next_container, next_snapshot,
                oldest_state, feed_after)
};

// How far the last erasure has got.
struct Erasure {
  enum class Stage : uint8_t {
    kFinished,
    kSearching,  // its paths are in the rows that follow this one
    kWiping,     // only what nothing needs may still hold them
  };

  CommitNumber commit = 0;  // that took its files out of the tree; 0 if there has been none
  Stage stage = Stage::kFinished;
  CommitNumber finished = 0;            // the `commit` of the last one that has finished
  std::vector<ContainerId> containers;  // that held their bytes

  PACKFS_FIELDS(commit, stage, finished, containers)
};

inline std::string content_key(ContentId id) { return keys::numbered(keys::kContents, id); }
inline std::string container_key(ContainerId id) {
  return keys::numbered(holds_leaves(id) ? keys::kLeafObjects : keys::kContainers,
                        id & ~kHoldsLeaves);
}
inline std::string commit_key(CommitNumber n) { return keys::numbered(keys::kCommits, n); }
std::string snapshot_key(std::string_view name);

template <class T>
Result<std::optional<T>> find_record(const Table& table, std::string_view key) {
  const std::string value = TRY(table.get(key));
  if (value.empty()) return std::optional<T>();
  return std::optional<T>(TRY(decode<T>(value)));
}

template <class T>
Result<std::vector<T>> all_records(const Table& table, std::string_view prefix) {
  std::vector<T> records;
  TRY(table.scan(prefix, [&](std::string_view, std::string_view value) -> Result<bool> {
    records.push_back(TRY(decode<T>(value)));
    return true;
  }));
  return records;
}

// Whether any container has copies or links.
Result<bool> has_sharing(const Table& table);

// The containers, and then the leaf objects.
Result<std::vector<Container>> all_objects(const Table& table);

inline Result<Erasure> load_erasure(const Table& table) {
  return TRY(find_record<Erasure>(table, keys::kErasure)).value_or(Erasure{});
}

// These fail with kDamaged if the record is missing.
Result<Head> load_head(const Table& table);
Result<Content> load_content(const Table& table, ContentId id);
Result<Container> load_container(const Table& table, ContainerId id);

// The commits whose trees must stay whatever the retention: those of snapshots, and those around a
// commit whose feed is still to be worked out.
Result<std::set<CommitNumber>> protected_commits(const Table& table);

// The extent that a record of the tree holds; one with no content if it holds none.
Result<Extent> extent_in_record(std::string_view tree_key, std::string_view value);

}  // namespace packfs

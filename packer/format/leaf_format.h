#pragma once

#include <span>
#include <string>
#include <vector>

#include "index/tree/commit_records.h"

// A leaf describes plain files of one directory, in columns (docs/store-format.md).
namespace packfs {

using LeafId = uint64_t;  // from the counter of contents; 0 is none

inline constexpr uint64_t kMaxLeafFiles = 1024;

// A regular file with one name, no xattrs, and one content that is all its own.
struct LeafFile {
  Ino ino = 0;
  Cookie cookie = 0;
  ContentId content = 0;
  std::string name;
  CommitNumber named = 0;    // the commit that made its entry
  CommitNumber changed = 0;  // and its inode
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size = 0;
  Time atime, mtime, ctime;
  int64_t arrived_seconds = 0;
  ContainerId container = 0;
  uint64_t offset = 0;
  uint64_t hash = 0;

  bool operator==(const LeafFile&) const = default;
};

// By rising cookie, and at least one.
using LeafFiles = std::vector<LeafFile>;

Result<std::string> encode_leaf(std::span<const LeafFile> files);
// The same, and it makes sure that the leaf reads back.
Result<std::string> encode_leaf_and_check(std::span<const LeafFile> files);
// Fails with kDamaged. It reuses the memory of `files`.
Result<LeafFiles> decode_leaf(std::string_view bytes, LeafFiles files = {});

// How many of `left` files the next leaf takes: they are shared evenly, so that the last is not
// thin.
inline uint64_t files_for_next_leaf(uint64_t left, uint64_t most) {
  const uint64_t leaves = (left + most - 1) / most;
  return (left + leaves - 1) / leaves;
}

// What has become of a file in a leaf: one of these two, or the commit that moved it to history.
using Fate = uint64_t;
inline constexpr Fate kLive = 0;
inline constexpr Fate kGone = 1;  // or it is rows now

// What a leaf that was written ahead of its commit, by a task of a job, could not know.
struct LeafStamp {
  CommitNumber commit = 0;
  Time time;
  uint64_t content_shift = 0;
  PACKFS_FIELDS(commit, time, content_shift)

  // Completes the files of such a leaf, and numbers them from `first` on.
  void apply(std::span<LeafFile> files, Cookie first) const;
};

// Where a leaf is, and what has become of its files. A leaf that is written anew because contents
// have moved keeps its id, and each file keeps its index.
struct LeafRecord {
  LeafId id = 0;
  Ino directory = 0;
  Cookie first_cookie = 0;  // the ranges of a directory's leaves do not overlap
  Cookie last_cookie = 0;
  uint64_t files = 0;
  CommitNumber generation = 0;  // of its object
  uint64_t object_number = 0;
  uint64_t offset = 0;
  uint64_t stored_bytes = 0;
  uint64_t hash = 0;
  CommitNumber fed = 0;     // the commit whose feed refers to it, if any
  std::vector<Fate> fates;  // empty while all are live
  Trailing<LeafStamp> stamp;
  PACKFS_FIELDS(id, directory, first_cookie, last_cookie, files, generation, object_number, offset,
                stored_bytes, hash, fed, fates, stamp)

  ContainerId object() const { return object_number | kHoldsLeaves; }
  // None of its files was born later.
  CommitNumber latest_birth() const { return stamp ? stamp->commit : generation; }
  Fate fate(size_t index) const { return index < fates.size() ? fates[index] : kLive; }
  uint64_t count(Fate wanted) const;
  // Those that are live or in history. A leaf with none is kept only for the feed.
  uint64_t kept() const { return files - count(kGone); }
  uint64_t in_history() const { return kept() - count(kLive); }
};

inline std::string leaf_key(LeafId id) { return keys::numbered(keys::kLeaves, id); }
// Leads to the id of each leaf that keeps a file, in listing order.
inline std::string leaf_order_key(Ino directory, Cookie last_cookie) {
  return keys::numbered(keys::numbered(keys::kLeafOrder, directory), last_cookie);
}

}  // namespace packfs

#pragma once

// The records of the tree through all of history that is kept.

#include <algorithm>

#include "index/table/table.h"
#include "index/tree/keys.h"

namespace packfs {

// The commits [born, ended).
struct Lifetime {
  static constexpr CommitNumber kNever = UINT64_MAX;

  CommitNumber born = 0;
  CommitNumber ended = kNever;

  bool is_live() const { return ended == kNever; }
  bool is_empty() const { return born >= ended; }
  bool has(CommitNumber commit) const { return born <= commit && commit < ended; }
  Lifetime shared_with(Lifetime other) const {
    return {std::max(born, other.born), std::min(ended, other.ended)};
  }
};

// A path, for as long as a file was there.
struct Stay {
  std::string path;
  Lifetime life;
};

struct Version {
  std::string key;    // in the tree
  std::string value;  // with its birth
  Lifetime life;

  std::string_view body() const { return unstamp(value).body; }
  std::string key_in_history() const { return keys::history(key, life.ended); }
};

// The present and past records whose keys in the tree start with `prefix`.
Status scan_versions(const Table& table, const std::string& prefix,
                     const std::function<Status(Version)>& visit);
Result<std::vector<Version>> all_versions(const Table& table, const std::string& prefix);
// All that belong to an inode, but for a directory's entries.
Result<std::vector<Version>> own_versions(const Table& table, Ino ino);

// One name that an inode has had.
struct Naming {
  Link link;
  std::string name;
  Lifetime life;
};
Result<std::vector<Naming>> namings_of(const Table& table, Ino ino,
                                       const std::vector<Version>& own);

}  // namespace packfs

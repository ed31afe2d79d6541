#pragma once

// The keys of the index and the timeline (docs/store-format.md).

#include <string>
#include <string_view>

#include "index/tree/records.h"

namespace packfs::keys {

// A key's first byte.
inline constexpr std::string_view kContainers = "b";
inline constexpr std::string_view kContents = "c";
inline constexpr std::string_view kLeafOrder = "d";
inline constexpr std::string_view kErasure = "e";
inline constexpr std::string_view kFeed = "f";
inline constexpr std::string_view kHistory = "h";
inline constexpr std::string_view kInodeLeaves = "i";
inline constexpr std::string_view kContentLeaves = "j";
inline constexpr std::string_view kLeafObjects = "k";
inline constexpr std::string_view kCommits = "l";
inline constexpr std::string_view kDeferredFeed = "m";
inline constexpr std::string_view kNameLeaves = "n";
inline constexpr std::string_view kLeaves = "p";
inline constexpr std::string_view kExpiryRules = "r";
inline constexpr std::string_view kSnapshots = "s";
inline constexpr std::string_view kTree = "t";
inline constexpr std::string_view kHead = "z";

// Keys of the tree go on with an inode number and one of these. The inode's own record sorts
// last, so that a scan of its parts stops there and does not run on over deleted keys.
enum class Part : char {
  kName = 'a',
  kXattr = 'b',
  kLink = 'c',
  kEntry = 'd',
  kExtent = 'e',
  kOrphan = 'f',  // under inode 0
  kTotals = 'g',  // under inode 0
  kInode = 'i',
};

std::string numbered(std::string_view prefix, uint64_t number);
// The number that follows `prefix` in `key`.
uint64_t number_after(std::string_view prefix, std::string_view key);

std::string parts(Ino ino, Part part);
std::string inode(Ino ino);
std::string name(Ino directory, std::string_view name);
std::string xattr(Ino ino, std::string_view name);
std::string link(Ino ino, Link link);
std::string entry(Ino directory, Cookie cookie);
// By its end, so that one forward seek finds the extent that holds an offset.
std::string extent(Ino ino, uint64_t end);
std::string orphan(Ino ino);
std::string totals();

struct TreeKey {
  Ino ino = 0;
  Part part = Part::kInode;
  std::string_view rest;

  uint64_t number() const { return number_after({}, rest); }
  std::string_view name() const { return rest.substr(0, rest.size() - 1); }
  Link link() const;
};
TreeKey parse_tree(std::string_view key);

// Where a record of the tree goes when commit `ended` replaces it. Sorts as the tree's keys do.
std::string history(std::string_view tree_key, CommitNumber ended);
std::string history_prefix(std::string_view tree_prefix);

struct HistoryKey {
  std::string tree_key;
  CommitNumber ended = 0;
};
HistoryKey parse_history(std::string_view key);

}  // namespace packfs::keys

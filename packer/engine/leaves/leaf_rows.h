#pragma once

#include <array>
#include <optional>

#include "index/table/overlay.h"
#include "index/tree/keys.h"
#include "packer/format/leaf_format.h"

// A file in a leaf stands for four rows: its name, its entry, its inode and its content. The first
// three are in the tree while it is live, and in history once it has ended.
namespace packfs {

enum class RowKind : uint8_t { kName, kEntry, kInode, kContent };
inline constexpr std::array kRowKinds{RowKind::kName, RowKind::kEntry, RowKind::kInode,
                                      RowKind::kContent};

// A file of a leaf, with what the leaf's record says of it. Its fate is not kGone.
struct FileRows {
  Ino directory;
  const LeafFile& file;
  Fate fate;

  std::string key(RowKind kind) const;
  std::string value(RowKind kind) const;
  Inode inode() const;
  Content content() const;
  // Whether `table` has exactly these four rows.
  Result<bool> are_in(const Table& table) const;
  void put_into(Overlay& overlay) const;
};

// The file with this entry row, if a leaf can stand for all its rows in `table` without loss.
Result<std::optional<LeafFile>> file_from_rows(const Table& table, Link link,
                                               std::string_view entry, Fate fate);

// What a key says of the file whose row it may be. `name` points into the key.
struct RowSubject {
  RowKind kind = RowKind::kName;
  Ino directory = 0;
  std::string_view name;
  uint64_t number = 0;  // the cookie, inode or content
  bool in_history = false;
  CommitNumber ended = 0;  // 0 if the key of a history row stops short of it

  bool is_about(const LeafFile& file) const;
  bool allows(Fate fate) const;
};

// Nothing for a key that no leaf stands for.
std::optional<RowSubject> subject_of(std::string_view key);

}  // namespace packfs

#pragma once

#include <map>
#include <optional>

#include "index/table/table.h"

namespace packfs {

// Byte order. Keys are short, and comparing them in line saves the overlay's hottest call.
struct KeyOrder {
  using is_transparent = void;

  bool operator()(std::string_view left, std::string_view right) const {
    const size_t common = std::min(left.size(), right.size());
    for (size_t at = 0; at < common; ++at) {
      if (left[at] != right[at])
        return static_cast<uint8_t>(left[at]) < static_cast<uint8_t>(right[at]);
    }
    return left.size() < right.size();
  }
};

// Edits held in memory over a table that does not change. Not thread-safe while it is edited.
class Overlay final : public Table {
 public:
  using Edits = std::map<std::string, std::string, KeyOrder>;

  explicit Overlay(std::shared_ptr<const Table> base) : base_(std::move(base)) {}

  Result<std::string> get(std::string_view key) const override;
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override;
  // The edits alone.
  std::unique_ptr<Cursor> seek_edits(std::string_view prefix, std::string_view from) const;

  void put(std::string key, std::string value);
  void erase(std::string key) { put(std::move(key), {}); }
  // Drops the edit of `key`, so that the base shows again.
  void revert(std::string_view key);
  // Takes over the edits of an overlay that lies on this one.
  void absorb(Overlay&& upper);
  // Takes over one edit. `known` may be where this overlay has its key. Returns where it is.
  Edits::const_iterator absorb(Edits::node_type edit, std::optional<Edits::const_iterator> known);
  Edits::node_type take_first_edit() { return edits_.extract(edits_.begin()); }

  // Puts these edits on another table with the same records.
  void move_onto(std::shared_ptr<const Table> base) { base_ = std::move(base); }

  const Table& base() const { return *base_; }
  const Edits& edits() const { return edits_; }
  // As edits().find, but quicker for the newest inodes.
  Edits::const_iterator find_edit(std::string_view key) const;
  // An estimate that only grows.
  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  std::shared_ptr<const Table> base_;
  Edits edits_;
  uint64_t memory_bytes_ = 0;
};

}  // namespace packfs

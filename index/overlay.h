#pragma once

#include <map>

#include "index/table.h"

namespace packfs {

// Edits held in memory over a table that does not change. Not thread-safe while it is edited.
class Overlay final : public Table {
 public:
  using Edits = std::map<std::string, std::string, std::less<>>;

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

  const Edits& edits() const { return edits_; }
  // An estimate that only grows.
  uint64_t memory_bytes() const { return memory_bytes_; }

 private:
  std::shared_ptr<const Table> base_;
  Edits edits_;
  uint64_t memory_bytes_ = 0;
};

}  // namespace packfs

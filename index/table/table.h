#pragma once

// A sorted map of bytes: the one interface of the index, the timeline, overlays and past states.
// An empty value means "no such key", so a layer deletes by holding one.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "base/result.h"

namespace packfs {

// Walks keys in order, deleted ones included. Must not outlive its table or a change to it.
class Cursor {
 public:
  virtual ~Cursor() = default;

  // Moves to the first or next key; false at the end. Invalidates key() and value().
  virtual Result<bool> next() = 0;
  virtual std::string_view key() const = 0;
  virtual std::string_view value() const = 0;
};

class Table {
 public:
  // Returns false to stop.
  using Visitor = std::function<Result<bool>(std::string_view key, std::string_view value)>;

  virtual ~Table() = default;

  virtual Result<std::string> get(std::string_view key) const = 0;
  // The keys that start with `prefix`, from `from` on. `from` starts with `prefix`.
  virtual std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const = 0;

  // As seek, without deleted keys.
  Status scan(std::string_view prefix, std::string_view from, const Visitor& visit) const;
  Status scan(std::string_view prefix, const Visitor& visit) const {
    return scan(prefix, prefix, visit);
  }
  // To learn whether any of it is damaged.
  Status read_all(const Progress& progress = no_progress) const;
};

// The same keys, told to `progress` as they pass, so that long work on them can be stopped.
std::unique_ptr<Cursor> with_progress(std::unique_ptr<Cursor> cursor, std::string_view stage,
                                      const Progress& progress);

// Where layers share a key, the earliest in `layers` wins.
std::unique_ptr<Cursor> merge_cursors(std::vector<std::unique_ptr<Cursor>> layers);
std::unique_ptr<Cursor> merge_cursors(std::unique_ptr<Cursor> upper, std::unique_ptr<Cursor> lower);

}  // namespace packfs

#pragma once

#include <functional>
#include <map>

#include "index/table/overlay.h"

namespace packfs {

using Records = std::map<std::string, std::string>;

class EmptyTable final : public Table {
 public:
  Result<std::string> get(std::string_view /*key*/) const override { return std::string(); }
  std::unique_ptr<Cursor> seek(std::string_view /*prefix*/,
                               std::string_view /*from*/) const override {
    return merge_cursors({});
  }
};

// Asks `before` at each look-up and each step of a cursor, and fails if that does.
class WatchedTable final : public Table {
 public:
  WatchedTable(std::shared_ptr<const Table> table, std::function<Status()> before)
      : table_(std::move(table)), before_(std::move(before)) {}

  Result<std::string> get(std::string_view key) const override {
    TRY(before_());
    return table_->get(key);
  }
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override {
    return std::make_unique<Steps>(*this, table_->seek(prefix, from));
  }

 private:
  struct Steps final : Cursor {
    Steps(const WatchedTable& table, std::unique_ptr<Cursor> cursor)
        : owner(table), inner(std::move(cursor)) {}
    Result<bool> next() override {
      TRY(owner.before_());
      return inner->next();
    }
    std::string_view key() const override { return inner->key(); }
    std::string_view value() const override { return inner->value(); }

    const WatchedTable& owner;
    std::unique_ptr<Cursor> inner;
  };

  std::shared_ptr<const Table> table_;
  std::function<Status()> before_;
};

// A table in memory. An empty value is a deletion.
inline Overlay table_of(const Records& records = {}) {
  Overlay table(std::make_shared<EmptyTable>());
  for (const auto& [key, value] : records) table.put(key, value);
  return table;
}

inline Result<Records> records_in(const Table& table, std::string_view prefix = {}) {
  Records records;
  TRY(table.scan(prefix, [&](std::string_view key, std::string_view value) {
    records.emplace(key, value);
    return true;
  }));
  return records;
}

}  // namespace packfs

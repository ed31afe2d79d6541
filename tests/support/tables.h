#pragma once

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

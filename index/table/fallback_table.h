#pragma once

#include <functional>
#include <memory>

#include "index/table/table.h"

namespace packfs {

// Reads one table, and where that fails another with the same records. A cursor goes on from where
// it was. Each read starts with the first table again. Thread-safe.
class FallbackTable final : public Table {
 public:
  using Pointer = std::shared_ptr<const Table>;
  // Gives the table to read in place of `failed`, or the failure to pass on.
  using Successor = std::function<Result<Pointer>(const Table& failed, const Error& error)>;

  FallbackTable(Pointer first, Successor successor)
      : first_(std::move(first)), successor_(std::move(successor)) {}

  Result<std::string> get(std::string_view key) const override;
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override;

 private:
  class ResumingCursor;

  const Pointer first_;
  const Successor successor_;
};

}  // namespace packfs

#include "index/table/fallback_table.h"

namespace packfs {

class FallbackTable::ResumingCursor final : public Cursor {
 public:
  ResumingCursor(const FallbackTable& owner, std::string_view prefix, std::string_view from)
      : owner_(owner),
        table_(owner.first_),
        cursor_(table_->seek(prefix, from)),
        prefix_(prefix),
        resume_(from) {}

  Result<bool> next() override {
    Result<bool> moved;
    while (!(moved = cursor_->next())) {
      Pointer other = TRY(owner_.successor_(*table_, moved.error()));
      cursor_ = other->seek(prefix_, resume_);
      table_ = std::move(other);
    }
    if (*moved) resume_.assign(key()) += '\0';
    return moved;
  }
  std::string_view key() const override { return cursor_->key(); }
  std::string_view value() const override { return cursor_->value(); }

 private:
  const FallbackTable& owner_;
  Pointer table_;
  std::unique_ptr<Cursor> cursor_;
  std::string prefix_;
  std::string resume_;  // the least key not given yet
};

Result<std::string> FallbackTable::get(std::string_view key) const {
  auto value = first_->get(key);
  for (Pointer table; !value; value = table->get(key))
    table = TRY(successor_(table ? *table : *first_, value.error()));
  return value;
}

std::unique_ptr<Cursor> FallbackTable::seek(std::string_view prefix, std::string_view from) const {
  return std::make_unique<ResumingCursor>(*this, prefix, from);
}

}  // namespace packfs

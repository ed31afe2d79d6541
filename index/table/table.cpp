#include "index/table/table.h"

namespace packfs {
namespace {

class MergedCursor final : public Cursor {
 public:
  explicit MergedCursor(std::vector<std::unique_ptr<Cursor>> layers) : layers_(std::move(layers)) {
    for (auto& layer : layers_) at_key_.push_back(&layer);
  }

  Result<bool> next() override {
    for (std::unique_ptr<Cursor>* layer : at_key_) {
      if (!TRY((*layer)->next())) layer->reset();
    }
    at_key_.clear();
    for (auto& layer : layers_) {
      if (!layer) continue;
      const int order = at_key_.empty() ? -1 : layer->key().compare(key());
      if (order < 0) at_key_.clear();
      if (order <= 0) at_key_.push_back(&layer);
    }
    return !at_key_.empty();
  }

  std::string_view key() const override { return (*at_key_.front())->key(); }
  std::string_view value() const override { return (*at_key_.front())->value(); }

 private:
  std::vector<std::unique_ptr<Cursor>> layers_;  // null once finished
  std::vector<std::unique_ptr<Cursor>*> at_key_;
};

}  // namespace

Status Table::scan(std::string_view prefix, std::string_view from, const Visitor& visit) const {
  const auto cursor = seek(prefix, from);
  while (TRY(cursor->next())) {
    if (!cursor->value().empty() && !TRY(visit(cursor->key(), cursor->value()))) break;
  }
  return {};
}

std::unique_ptr<Cursor> merge_cursors(std::vector<std::unique_ptr<Cursor>> layers) {
  return std::make_unique<MergedCursor>(std::move(layers));
}

std::unique_ptr<Cursor> merge_cursors(std::unique_ptr<Cursor> upper,
                                      std::unique_ptr<Cursor> lower) {
  std::vector<std::unique_ptr<Cursor>> layers;
  layers.push_back(std::move(upper));
  layers.push_back(std::move(lower));
  return merge_cursors(std::move(layers));
}

}  // namespace packfs

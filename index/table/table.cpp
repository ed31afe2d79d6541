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

class WatchedCursor final : public Cursor {
 public:
  WatchedCursor(std::unique_ptr<Cursor> cursor, std::string_view stage, Progress progress)
      : cursor_(std::move(cursor)), stage_(stage), progress_(std::move(progress)) {}

  Result<bool> next() override {
    constexpr uint64_t kKeysBetweenReports = 1024;
    if (keys_++ % kKeysBetweenReports == 0) TRY(progress_(stage_, bytes_, 0));
    if (!TRY(cursor_->next())) return false;
    bytes_ += key().size() + value().size();
    return true;
  }
  std::string_view key() const override { return cursor_->key(); }
  std::string_view value() const override { return cursor_->value(); }

 private:
  std::unique_ptr<Cursor> cursor_;
  std::string stage_;
  Progress progress_;
  uint64_t keys_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

Status Table::read_all(const Progress& progress) const {
  for (const auto cursor = with_progress(seek({}, {}), "reading records", progress);
       TRY(cursor->next());) {
  }
  return {};
}

std::unique_ptr<Cursor> with_progress(std::unique_ptr<Cursor> cursor, std::string_view stage,
                                      const Progress& progress) {
  return std::make_unique<WatchedCursor>(std::move(cursor), stage, progress);
}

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

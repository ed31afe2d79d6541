#include "packer/engine/commit/state.h"

#include "base/logging.h"

namespace packfs {

class State::FallbackCursor final : public Cursor {
 public:
  FallbackCursor(const State& state, std::string_view prefix, std::string_view from)
      : state_(state), cursor_(state.index_->seek(prefix, from)), prefix_(prefix), resume_(from) {}

  Result<bool> next() override {
    Result<bool> moved = cursor_->next();
    if (fell_back_) return moved;
    if (moved) {
      if (*moved) resume_.assign(key()) += '\0';
      return moved;
    }
    state_.report(moved.error());
    fell_back_ = true;
    cursor_ = state_.timeline_.seek(prefix_, resume_);
    return cursor_->next();
  }

  std::string_view key() const override { return cursor_->key(); }
  std::string_view value() const override { return cursor_->value(); }

 private:
  const State& state_;
  std::unique_ptr<Cursor> cursor_;
  std::string prefix_;
  std::string resume_;  // the least key not given yet
  bool fell_back_ = false;
};

void State::report(const Error& index_error) const {
  if (!index_failed_->exchange(true)) {
    log_error(index_error.message + "; reading the timeline until the index is rebuilt");
  }
}

Result<std::string> State::get(std::string_view key) const {
  if (index_) {
    auto value = index_->get(key);
    if (value) return value;
    report(value.error());
  }
  return timeline_.get(key);
}

std::unique_ptr<Cursor> State::seek(std::string_view prefix, std::string_view from) const {
  if (!index_) return timeline_.seek(prefix, from);
  return std::make_unique<FallbackCursor>(*this, prefix, from);
}

}  // namespace packfs

#include "index/overlay.h"

namespace packfs {
namespace {

constexpr uint64_t kNodeBytes = 120;

class EditCursor final : public Cursor {
 public:
  EditCursor(const Overlay::Edits& edits, std::string_view prefix, std::string_view from)
      : next_(edits.lower_bound(from)), end_(edits.end()), prefix_(prefix) {}

  Result<bool> next() override {
    if (next_ == end_ || !next_->first.starts_with(prefix_)) return false;
    current_ = next_++;
    return true;
  }

  std::string_view key() const override { return current_->first; }
  std::string_view value() const override { return current_->second; }

 private:
  Overlay::Edits::const_iterator current_, next_, end_;
  std::string prefix_;
};

}  // namespace

Result<std::string> Overlay::get(std::string_view key) const {
  const auto edit = edits_.find(key);
  if (edit != edits_.end()) return edit->second;
  return base_->get(key);
}

std::unique_ptr<Cursor> Overlay::seek(std::string_view prefix, std::string_view from) const {
  return merge_cursors(seek_edits(prefix, from), base_->seek(prefix, from));
}

std::unique_ptr<Cursor> Overlay::seek_edits(std::string_view prefix, std::string_view from) const {
  return std::make_unique<EditCursor>(edits_, prefix, from);
}

void Overlay::put(std::string key, std::string value) {
  const auto [edit, added] = edits_.try_emplace(std::move(key));
  if (added) memory_bytes_ += kNodeBytes + edit->first.size();
  if (value.size() > edit->second.size()) memory_bytes_ += value.size() - edit->second.size();
  edit->second = std::move(value);
}

void Overlay::revert(std::string_view key) {
  const auto edit = edits_.find(key);
  if (edit != edits_.end()) edits_.erase(edit);
}

void Overlay::absorb(Overlay&& upper) {
  for (auto& [key, value] : upper.edits_) put(key, std::move(value));
}

}  // namespace packfs

#include "index/table/overlay.h"

namespace packfs {
namespace {

constexpr uint64_t kNodeBytes = 120;

// New inodes sort last, and most work is on the newest.
template <class Edits>
auto place_of(Edits& edits, std::string_view key) {
  if (edits.empty() || KeyOrder()(edits.rbegin()->first, key)) return edits.end();
  return edits.rbegin()->first == key ? std::prev(edits.end()) : edits.lower_bound(key);
}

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

Overlay::Edits::const_iterator Overlay::find_edit(std::string_view key) const {
  const auto edit = place_of(edits_, key);
  return edit != edits_.end() && edit->first == key ? edit : edits_.end();
}

Result<std::string> Overlay::get(std::string_view key) const {
  const auto edit = find_edit(key);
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
  auto edit = place_of(edits_, key);
  if (edit == edits_.end() || edit->first != key) {
    memory_bytes_ += kNodeBytes + key.size();
    edit = edits_.emplace_hint(edit, std::move(key), std::string());
  }
  if (value.size() > edit->second.size()) memory_bytes_ += value.size() - edit->second.size();
  edit->second = std::move(value);
}

void Overlay::revert(std::string_view key) {
  const auto edit = edits_.find(key);
  if (edit != edits_.end()) edits_.erase(edit);
}

void Overlay::absorb(Overlay&& upper) {
  while (!upper.edits_.empty()) absorb(upper.take_first_edit(), {});
}

Overlay::Edits::const_iterator Overlay::absorb(Edits::node_type edit,
                                               std::optional<Edits::const_iterator> known) {
  // Erasing nothing is the way to a mutable iterator.
  const auto place = known ? edits_.erase(*known, *known) : place_of(edits_, edit.key());
  const size_t bytes = edit.mapped().size();
  if (place == edits_.end() || place->first != edit.key()) {
    memory_bytes_ += kNodeBytes + edit.key().size() + bytes;
    return edits_.insert(place, std::move(edit));
  }
  memory_bytes_ += bytes - std::min(bytes, place->second.size());
  place->second.swap(edit.mapped());
  return place;
}

}  // namespace packfs

#include "index/table/versioned_overlay.h"

#include <algorithm>

namespace packfs {

class VersionedOverlay::Version::VersionCursor final : public Cursor {
 public:
  VersionCursor(const Version& version, std::string_view prefix, std::string_view from)
      : version_(version), prefix_(prefix), from_(from) {}

  // Edits are never removed, so the iterator and its key stay valid without the lock.
  Result<bool> next() override {
    const std::lock_guard lock(version_.owner_->mutex_);
    const Overlay::Edits& edits = version_.owner_->newest_->edits();
    for (at_ = at_ ? std::next(*at_) : edits.lower_bound(from_);
         *at_ != edits.end() && key().starts_with(prefix_); ++*at_) {
      if (const std::string* value = version_.value_of(*at_)) {
        value_ = *value;
        return true;
      }
    }
    return false;
  }
  std::string_view key() const override { return (*at_)->first; }
  std::string_view value() const override { return value_; }

 private:
  const Version& version_;
  std::string prefix_, from_, value_;
  std::optional<Overlay::Edits::const_iterator> at_;
};

VersionedOverlay::Version::Version(std::shared_ptr<VersionedOverlay> owner)
    : owner_(std::move(owner)) {
  const std::lock_guard lock(owner_->mutex_);
  number_ = owner_->held_versions_.emplace_back(owner_->number_);
}

VersionedOverlay::Version::~Version() {
  decltype(owner_->replaced_) needless;  // freed with no lock held
  const std::lock_guard lock(owner_->mutex_);
  std::vector<uint64_t>& held = owner_->held_versions_;
  held.erase(std::ranges::lower_bound(held, number_));
  if (held.empty()) needless.swap(owner_->replaced_);
}

const std::string* VersionedOverlay::Version::value_of(Overlay::Edits::const_iterator edit) const {
  if (const auto older = owner_->replaced_.find(edit->first); older != owner_->replaced_.end()) {
    for (const Replaced& replaced : older->second) {
      if (replaced.last_version >= number_) return replaced.value ? &*replaced.value : nullptr;
    }
  }
  return &edit->second;
}

Result<std::string> VersionedOverlay::Version::get(std::string_view key) const {
  const Overlay& newest = *owner_->newest_;
  {
    const std::lock_guard lock(owner_->mutex_);
    Place& place = owner_->recent(key);
    if (const auto edit = place ? *place : newest.find_edit(key); edit != newest.edits().end()) {
      place = edit;
      if (const std::string* value = value_of(edit)) return *value;
    }
  }
  return newest.base().get(key);
}

std::unique_ptr<Cursor> VersionedOverlay::Version::seek(std::string_view prefix,
                                                        std::string_view from) const {
  return merge_cursors(seek_edits(prefix, from), owner_->newest_->base().seek(prefix, from));
}

std::unique_ptr<Cursor> VersionedOverlay::Version::seek_edits(std::string_view prefix,
                                                              std::string_view from) const {
  return std::make_unique<VersionCursor>(*this, prefix, from);
}

VersionedOverlay::Place& VersionedOverlay::recent(std::string_view key) {
  Place& place = recent_[std::hash<std::string_view>()(key) % recent_.size()];
  if (place && (*place)->first != key) place.reset();
  return place;
}

void VersionedOverlay::absorb(Overlay&& upper) {
  const std::lock_guard lock(mutex_);
  for (auto edit = upper.edits().begin(); !held_versions_.empty() && edit != upper.edits().end();
       ++edit) {
    std::vector<Replaced>& older = replaced_[edit->first];
    if (!older.empty() && older.back().last_version >= held_versions_.back()) continue;
    // A held version needs the first that it is not past.
    for (size_t index = older.size(); index-- > 0;) {
      const auto reader =
          index == 0 ? held_versions_.begin()
                     : std::ranges::upper_bound(held_versions_, older[index - 1].last_version);
      if (reader == held_versions_.end() || *reader > older[index].last_version)
        older.erase(older.begin() + static_cast<ptrdiff_t>(index));
    }
    const auto old = newest_->find_edit(edit->first);
    older.push_back(
        {number_, old == newest_->edits().end() ? std::nullopt : std::optional(old->second)});
  }
  while (!upper.edits().empty()) {
    auto edit = upper.take_first_edit();
    Place& place = recent(edit.key());
    place = newest_->absorb(std::move(edit), place);
  }
  ++number_;
}

}  // namespace packfs

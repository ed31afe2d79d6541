#include "packer/fetching/remote_source.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace packfs {
namespace {

constexpr size_t kFilesAheadForEachJob = 16;
constexpr uint64_t kMostBytesAhead = 128 * kMiB;

void note_name(std::set<std::string>& names, const std::string& name) {
  constexpr size_t kMostNames = 10;
  if (names.size() < kMostNames) names.insert(name);
}

}  // namespace

RemoteSource::RemoteSource(std::shared_ptr<Fetcher> fetcher, RemoteEntry top, Accepts accepts,
                           WillRead will_read)
    : fetcher_(std::move(fetcher)),
      will_read_(std::move(will_read)),
      walk_(*fetcher_, std::move(top), std::move(accepts)),
      remover_(*fetcher_) {}

Result<std::optional<Item>> RemoteSource::next() {
  if (!window_.empty()) {
    drop_fetches(window_.front());
    window_.pop_front();
    if (fully_asked_ > 0) --fully_asked_;
  }
  list_ahead();
  if (window_.empty()) {
    TRY(listed_);
    return std::optional<Item>();
  }
  ++items_;
  return std::optional(std::move(window_.front().item));
}

Result<Piece> RemoteSource::read() {
  Slot& slot = window_.front();
  if (slot.given == slot.entry.size) return Piece{slot.given};
  if (slot.fetches.empty()) ask_for_more(slot);
  auto bytes = fetcher_->take(std::move(slot.fetches.front()));
  slot.fetches.pop_front();
  if (!bytes) drop_fetches(slot);
  piece_ = TRY(std::move(bytes));
  bytes_ahead_ -= piece_.size();
  fetch_ahead();
  return Piece{std::exchange(slot.given, slot.given + piece_.size()), piece_};
}

Item RemoteSource::item_of(const RemoteEntry& entry) {
  if (!entry.problem.empty()) return {.path = entry.path, .problem = entry.problem};
  static const uint32_t own_uid = ::geteuid(), own_gid = ::getegid();
  Item item{.path = entry.path,
            .mode = S_IFREG | 0644,
            .uid = own_uid,
            .gid = own_gid,
            .atime = entry.atime,
            .mtime = entry.mtime,
            .size = entry.size};
  if (!entry.rights) return item;
  item.mode = (entry.kind == RemoteEntry::Kind::kFolder ? S_IFDIR : S_IFREG) | entry.rights->mode;
  const auto uid = accounts_.user(entry.rights->owner), gid = accounts_.group(entry.rights->group);
  if (!uid) note_name(notes_.unknown_users, entry.rights->owner);
  if (!gid) note_name(notes_.unknown_groups, entry.rights->group);
  item.uid = uid.value_or(own_uid);
  item.gid = gid.value_or(own_gid);
  return item;
}

// A failure waits until what was listed before it has been given.
void RemoteSource::list_ahead() {
  fetch_ahead();
  while (listed_ && window_.size() < kFilesAheadForEachJob * fetcher_->jobs()) {
    auto found = walk_.next();
    if (!found) listed_ = fail(found.error());
    if (!found || !*found) return;
    RemoteEntry& entry = **found;
    if (entry.kind == RemoteEntry::Kind::kMarker) {
      ++notes_.markers;
      note_name(notes_.some_markers, entry.path + "/");
      continue;
    }
    Item item = item_of(entry);
    const bool wanted = S_ISREG(item.mode) && will_read_(item);
    window_.push_back({std::move(entry), std::move(item), wanted});
    fetch_ahead();
  }
}

void RemoteSource::fetch_ahead() {
  while (fully_asked_ < window_.size() && bytes_ahead_ < kMostBytesAhead) {
    Slot& slot = window_[fully_asked_];
    if (slot.wanted && slot.asked < slot.entry.size) {
      ask_for_more(slot);
    } else {
      ++fully_asked_;
    }
  }
}

void RemoteSource::ask_for_more(Slot& slot) {
  const uint64_t count = std::min(kFetchBytes, slot.entry.size - slot.asked);
  slot.fetches.push_back(fetcher_->read(slot.entry, slot.asked, count));
  slot.asked += count;
  bytes_ahead_ += count;
}

void RemoteSource::drop_fetches(Slot& slot) {
  slot.fetches.clear();
  bytes_ahead_ -= slot.asked - slot.given;
  slot.asked = slot.given;
  slot.wanted = false;
}

}  // namespace packfs

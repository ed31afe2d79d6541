#include "packer/engine/commit/content_index.h"

#include <algorithm>

#include "base/logging.h"
#include "packer/engine/leaves/number_map.h"

namespace packfs {
namespace {

// No hash's key is this short.
const std::string kSeenUntilKey = "z";

std::string hash_key(uint64_t hash) {
  std::string key;
  put_fixed(key, hash, sizeof hash);
  return key;
}

// At or before the first id from `from` on that a content has. A take-over leaves a vast gap.
Result<ContentId> skip_unused(const State& state, ContentId from) {
  ContentId first = state.head().next_content;
  TRY(state.rows().scan(keys::kContents, content_key(from), [&](std::string_view key, auto) {
    first = std::min(first, keys::number_after(keys::kContents, key));
    return false;
  }));
  TRY(state.rows().scan(keys::kContentLeaves, number_row_key(keys::kContentLeaves, from),
                        [&](std::string_view key, auto) {
                          first = std::min(
                              first, keys::number_after(keys::kContentLeaves, key) * kNumbersInRow);
                          return false;
                        }));
  return std::max(from, first);
}

}  // namespace

Status ContentIndex::open() {
  constexpr uint64_t kBlockCacheBytes = 8 * kMiB;
  if (index_) return {};
  TRY(directory_.claim_index());
  index_ = TRY(
      Index::open(directory_.disk(), directory_.content_index_path(), kBlockCacheBytes, cipher_));
  rows_ = index_->snapshot();
  return {};
}

Result<bool> ContentIndex::take_in_some(ContentId& again) {
  constexpr uint64_t kIdsAtOnce = 131'072;
  constexpr size_t kMostIds = 4;
  TRY(open());
  const State::Pointer state = newest_();
  const ContentId end = state->head().next_content;
  const ContentId seen = TRY(find_record<ContentId>(*rows_, kSeenUntilKey)).value_or(0);
  if (seen > end) return fail(kDamaged, "the index of contents is of another line of commits");
  const ContentId from = TRY(skip_unused(*state, std::min(seen, again)));
  if (from >= end) return false;
  again = std::min(end, from + kIdsAtOnce);

  Overlay edits(rows_);
  TRY(state->leaves().scan_contents(
      from, again - 1, [&](ContentId id, const Content& content) -> Status {
        if (content.size < kLeastBytes) return {};
        const std::string key = hash_key(content.hash);
        auto ids =
            TRY(find_record<std::vector<ContentId>>(edits, key)).value_or(std::vector<ContentId>());
        if (std::ranges::count(ids, id) > 0) return {};
        // The oldest stays, as an original often outlives its copies.
        if (ids.size() == kMostIds) ids.erase(ids.begin() + 1);
        ids.push_back(id);
        edits.put(key, encode(ids));
        return {};
      }));
  edits.put(kSeenUntilKey, encode(std::max(seen, again)));
  TRY(index_->apply(*edits.seek_edits({}, {})));
  rows_ = index_->snapshot();
  return again < end;
}

Status ContentIndex::catch_up(const Progress& progress, ContentId again) {
  for (bool begun_anew = false;;) {
    std::unique_lock lock(mutex_);
    const Result<bool> more = take_in_some(again);
    if (!more) {
      log_warning("some copies may be stored again: " + more.error().message);
      rows_.reset();
      index_.reset();
      if (!more.failed_with(kDamaged) || std::exchange(begun_anew, true) || !clear_locked())
        return {};
    }
    lock.unlock();
    if (!more.value_or(true)) return {};
    TRY(progress("indexing contents", 0, 0));
  }
}

std::vector<ContentId> ContentIndex::find(uint64_t hash) {
  const std::lock_guard lock(mutex_);
  if (!rows_) return {};
  const auto ids = find_record<std::vector<ContentId>>(*rows_, hash_key(hash));
  if (ids.failed_with(kDamaged)) log_failure(clear_locked());
  if (!ids || !*ids) return {};
  return {(*ids)->rbegin(), (*ids)->rend()};
}

Status ContentIndex::clear_locked() {
  rows_.reset();
  index_.reset();
  return directory_.clear_content_index();
}

Status ContentIndex::clear() {
  const std::lock_guard lock(mutex_);
  return clear_locked();
}

}  // namespace packfs

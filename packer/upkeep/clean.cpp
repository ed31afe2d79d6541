#include "packer/upkeep/clean.h"

#include <algorithm>

#include "packer/engine/deferred_feed.h"
#include "packer/format/feed_format.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/leaf_upkeep.h"

namespace packfs {
namespace {

constexpr size_t kKeysPerCommit = 100'000;
// Records of old commits are not worth a commit of their own until there are this many.
constexpr CommitNumber kStaleCommits = 1000;

class Cleaner {
 public:
  // With no committer it only counts.
  Cleaner(Volume& volume, Committer* committer) : volume_(volume), committer_(committer) {}

  Result<CleanReport> run(Retention retention, const Progress& progress) {
    const State::Pointer state = volume_.state();
    oldest_ = TRY(oldest_wanted(*state, retention, volume_.now()));
    const std::set<CommitNumber> snapshots = TRY(protected_commits(*state));
    const auto is_needless = [&](CommitNumber born, CommitNumber ended) {
      const auto snapshot = snapshots.lower_bound(born);
      return ended <= oldest_ && (snapshot == snapshots.end() || *snapshot >= ended);
    };
    TRY(state->leaves().scan_history(is_needless, [&](auto key, auto value) -> Status {
      const keys::HistoryKey past = keys::parse_history(key);
      if (is_needless(unstamp(value).born, past.ended)) {
        ++report_.records;
        TRY(count_bytes(*state, TRY(extent_in_record(past.tree_key, value))));
        TRY(drop(key));
      }
      return progress("cleaning", report_.bytes, 0);
    }));
    const uint64_t feed_blocks = TRY(drop_old_feed(*state));
    std::vector<std::string> stale;
    TRY(state->scan(keys::kCommits, [&](std::string_view key, auto) {
      const bool old = keys::number_after(keys::kCommits, key) < std::min(oldest_, feed_after_);
      if (old) stale.emplace_back(key);
      return old;
    }));
    if (report_.records > 0 || feed_blocks > 0 || stale.size() >= kStaleCommits) {
      for (const std::string& key : stale) TRY(drop(key));
      TRY(commit());
    }
    if (committer_ != nullptr) TRY(drop_empty_leaves(volume_, *committer_));
    return report_;
  }

 private:
  Result<uint64_t> drop_old_feed(const State& state) {
    const auto keep = static_cast<int64_t>(volume_.settings().keep_feed_seconds);
    uint64_t blocks = 0;
    feed_after_ = state.head().feed_after;
    TRY(state.scan(keys::kFeed, [&](std::string_view key, auto block) -> Result<bool> {
      const CommitNumber number = keys::number_after(keys::kFeed, key);
      const auto commit = TRY(find_record<Commit>(state, commit_key(number)));
      if (commit && keep > 0 && commit->time.seconds >= volume_.now().seconds - keep) return false;
      feed_after_ = std::max(feed_after_, number);
      ++blocks;
      if (block == kDeferredEvents) TRY(drop(keys::numbered(keys::kDeferredFeed, number)));
      TRY(drop(key));
      return true;
    }));
    return blocks;
  }

  Status count_bytes(const State& state, const Extent& extent) {
    if (!extent.sealed()) return {};
    const Content content = TRY(load_content(state, extent.content));
    if (content.references > 0) return {};
    if (++dropped_references_[extent.content] == content.past_references) {
      report_.bytes += content.size;
      dropped_references_.erase(extent.content);
    }
    return {};
  }

  Status drop(std::string_view key) {
    if (committer_ != nullptr) doomed_.emplace_back(key);
    return doomed_.size() < kKeysPerCommit ? Status() : commit();
  }

  // The first commit already withdraws the states that any of them breaks.
  Status commit() {
    if (doomed_.empty()) return {};
    TRY(committer_->commit(CommitKind::kClean, [&](CommitBuilder& commit) {
      commit.head().oldest_state = std::max(commit.head().oldest_state, oldest_);
      commit.head().feed_after = std::max(commit.head().feed_after, feed_after_);
      for (const std::string& key : doomed_) commit.overlay().erase(key);
      return Status();
    }));
    doomed_.clear();
    return {};
  }

  Volume& volume_;
  Committer* const committer_;
  CommitNumber oldest_ = 0;
  CommitNumber feed_after_ = 0;
  std::vector<std::string> doomed_;
  std::map<ContentId, uint64_t> dropped_references_;
  CleanReport report_;
};

}  // namespace

Result<CommitNumber> oldest_wanted(const State& state, Retention retention, Time now) {
  const int64_t horizon = now.seconds - static_cast<int64_t>(retention.seconds);
  CommitNumber by_age = state.head().oldest_state;
  std::deque<CommitNumber> seals;  // the newest, one more than are kept
  TRY(state.scan(keys::kCommits, commit_key(by_age), [&](auto, auto value) -> Result<bool> {
    const Commit commit = TRY(decode<Commit>(value));
    // The state that was current at the horizon is wanted too.
    if (retention.seconds == 0 || commit.time.seconds < horizon) by_age = commit.number;
    if (commit.kind == CommitKind::kSeal) seals.push_back(commit.number);
    if (seals.size() > retention.commits + 1) seals.pop_front();
    return true;
  }));
  if (retention.commits == 0) return by_age;
  return seals.size() > retention.commits ? std::min(by_age, seals.front())
                                          : state.head().oldest_state;
}

Result<CleanReport> drop_history(WritableVolume& volume, Retention retention,
                                 const Progress& progress) {
  const CleanReport report = TRY(Cleaner(volume, &volume.committer()).run(retention, progress));
  if (report.records > 0) TRY(volume.tidy(progress));
  return report;
}

Result<CleanReport> preview_cleaning(Volume& volume, Retention retention,
                                     const Progress& progress) {
  return Cleaner(volume, nullptr).run(retention, progress);
}

Result<CleanReport> clean(WritableVolume& volume, Retention retention, const Progress& progress) {
  const auto lock = TRY(volume.maintainer().take(progress));
  // On a full disk the seal may be possible only after the cleaning.
  if (volume.committer().seal().failed_with(ENOSPC)) TRY(drop_history(volume, retention, progress));
  TRY(volume.committer().seal());
  TRY(complete_feed(volume.committed(), volume.committer(), progress));
  const CleanReport report = TRY(drop_history(volume, retention, progress));
  TRY(write_checkpoint(volume, progress));
  TRY(volume.tidy(progress));
  return report;
}

}  // namespace packfs

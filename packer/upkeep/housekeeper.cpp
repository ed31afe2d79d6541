#include "packer/upkeep/housekeeper.h"

#include <algorithm>
#include <ctime>

#include "base/logging.h"
#include "packer/engine/deferred_feed.h"
#include "packer/history/expire.h"
#include "packer/upkeep/checkpoint.h"
#include "packer/upkeep/clean.h"
#include "packer/upkeep/leaf_upkeep.h"

namespace packfs {
namespace {

// Dead space waits this long at most for the writers to pause.
constexpr int64_t kLongestWaitSeconds = 10 * kMinute;

// Cleaning and expiry read much to find little, so they get a few turns in each period that they
// guard, and a small share of the time.
int64_t spacing_for(uint64_t period_seconds) {
  return static_cast<int64_t>(std::min(kHour, period_seconds / 24));
}

int64_t pause_after(std::chrono::steady_clock::time_point started) {
  return 50 * (std::chrono::steady_clock::now() - started) / std::chrono::seconds(1);
}

}  // namespace

Housekeeper::Housekeeper(WritableVolume& volume)
    : volume_(volume),
      settled_seconds_(volume.now().seconds),
      folded_commit_(volume.state()->commit()),
      tended_seconds_(volume.now().seconds),
      tended_commit_(folded_commit_) {}

bool Housekeeper::may_repack() const {
  const Settings settings = volume_.settings();
  if (settings.repack == 0) return false;
  const time_t now = volume_.now().seconds;
  tm local{};
  localtime_r(&now, &local);
  const TimeWindow window = parse_time_window(settings.repack_window).value_or(TimeWindow{});
  return window.contains(static_cast<uint64_t>(local.tm_hour) * 60 + local.tm_min) ||
         volume_.space().is_low();
}

Status Housekeeper::run(const Progress& progress) {
  const auto lock = TRY(volume_.maintainer().take(progress));
  // One step that fails, for want of space say, must not keep the others from making room.
  const std::array<Status, 8> steps{
      volume_.tidy(progress),
      complete_feed(volume_.committed(), volume_.committer(), progress),
      expire_if_due(progress),
      clean_if_due(progress),
      merge_timeline(volume_, progress),
      repack_if_due(progress),
      tend_leaves_if_due(progress),
      merge_timeline(volume_, progress)};
  for (const Status& step : steps) TRY(step);
  return {};
}

Status Housekeeper::make_room() {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const auto lock = TRY(volume_.maintainer().take([&](auto...) -> Status {
    if (std::chrono::steady_clock::now() < deadline) return {};
    return fail(EBUSY, "the disk is full, and other work keeps space from being freed");
  }));
  TRY(clean_if_due(no_progress));
  return repack_if_due(no_progress);
}

Status Housekeeper::expire_if_due(const Progress& progress) {
  for (const ExpiryRule& rule : TRY(standing_rules(*volume_.state()))) {
    int64_t& next = next_expiry_seconds_[encode(rule)];
    if (volume_.now().seconds < next) continue;
    const auto started = std::chrono::steady_clock::now();
    uint64_t deleted = 0;
    const Status expired = expire(volume_, rule, progress, [&](auto&, auto&) {
      ++deleted;
      return Status();
    });
    // The rule waits for its directory to come back.
    if (!expired.failed_with(ENOENT) && !expired.failed_with(ENOTDIR)) TRY(expired);
    if (deleted > 0)
      log_info(fmt::format("expired {} paths in /{}", deleted, printable(rule.path)));
    next = volume_.now().seconds +
           std::max(spacing_for(rule.older_than_seconds), deleted > 0 ? 0 : pause_after(started));
  }
  return {};
}

Status Housekeeper::clean_if_due(const Progress& progress) {
  const Settings settings = volume_.settings();
  // History takes no local room if the store is remote.
  const bool low = volume_.space().is_low() && volume_.url().empty();
  const int64_t spacing = low ? 0 : spacing_for(settings.keep_seconds);
  const int64_t started = volume_.now().seconds;
  if (std::abs(started - cleaned_seconds_) < std::max(spacing, clean_pause_seconds_)) return {};

  const auto timer = std::chrono::steady_clock::now();
  const Retention retention =
      low ? Retention{} : Retention{settings.keep_seconds, settings.keep_commits};
  const CleanReport cleaned = TRY(drop_history(volume_, retention, progress));
  if (low && cleaned.records > 0 && settings.keeps_history()) {
    log_warning(
        fmt::format("the disk of {} is nearly full: history was given up, snapshots were not",
                    volume_.directory().path()));
  }
  cleaned_seconds_ = started;
  clean_pause_seconds_ = cleaned.records > 0 ? 0 : pause_after(timer);
  return {};
}

// Rows are folded once a whole period has passed without a change to them.
Status Housekeeper::tend_leaves_if_due(const Progress& progress) {
  const int64_t now = volume_.now().seconds;
  const CommitNumber commit = volume_.state()->commit();
  if (!may_repack() || volume_.space().is_low() || quiet_commit_ == commit ||
      std::abs(now - tended_seconds_) < std::max(kLongestWaitSeconds, tend_pause_seconds_))
    return {};
  const auto timer = std::chrono::steady_clock::now();
  tended_seconds_ = now;
  TRY(fold_into_leaves(volume_, {.quiet_until = tended_commit_}, progress));
  TRY(repack_leaves(volume_, /*eager=*/false, progress));
  quiet_commit_ = std::exchange(tended_commit_, commit);
  tend_pause_seconds_ = pause_after(timer);
  return {};
}

Result<std::vector<Ino>> Housekeeper::changed_large_files(const State& state) const {
  std::vector<Ino> files;
  TRY(Timeline(state.timeline().runs_after(folded_commit_))
          .scan(keys::kTree, [&](std::string_view key, auto) {
            const keys::TreeKey parsed = keys::parse_tree(key);
            if (parsed.part == keys::Part::kExtent &&
                (files.empty() || files.back() != parsed.ino)) {
              files.push_back(parsed.ino);
            }
            return true;
          }));
  return files;
}

Status Housekeeper::repack_if_due(const Progress& progress) {
  if (!may_repack()) return {};
  const Settings settings = volume_.settings();
  const int64_t now = volume_.now().seconds;
  const bool settled = volume_.live().unsealed().bytes == 0 || volume_.space().is_low() ||
                       now - settled_seconds_ >= kLongestWaitSeconds;
  std::string basis = fmt::format("{} {} {}", volume_.state()->commit(), settled,
                                  now / static_cast<int64_t>(kMinute));
  for (const Setting& setting : all_settings()) basis += " " + setting.get(settings);
  if (basis == planned_for_) return {};

  const RepackContext context{volume_, progress, report_};
  if (settled) settled_seconds_ = now;
  const CommitNumber commit = volume_.state()->commit();
  const std::vector<Ino> files = TRY(changed_large_files(*volume_.state()));
  // Folding needs space before it frees any.
  if (!volume_.space().is_low()) TRY(fold_files(context, files));
  folded_commit_ = commit;
  TRY(repack_until_done(context, [&](std::span<const Container> containers) {
    Situation situation = situation_of(volume_);
    situation.deletes_settled = settled;
    return plan_repack(containers, settings, situation);
  }));
  for (const Damage& damage : std::exchange(report_.damage, {})) {
    log_error(fmt::format("cannot repack '{}': {}", printable(damage.path), damage.cause));
  }
  planned_for_ = basis;
  return {};
}

}  // namespace packfs

#include "packer/maintenance/housekeeper.h"

#include <algorithm>
#include <ctime>

#include "base/logging.h"
#include "packer/maintenance/checkpoint.h"
#include "packer/maintenance/clean.h"

namespace packfs {
namespace {

// Dead space waits this long at most for the writers to pause.
constexpr int64_t kLongestWaitSeconds = 10 * kMinute;
// Cleaning reads all history, so it gets a small share of the time, and a few turns per retention.
constexpr int64_t kCleaningDutyDivisor = 50;
constexpr int64_t kCleaningsPerRetention = 24;

}  // namespace

Housekeeper::Housekeeper(Volume& volume)
    : volume_(volume),
      settled_seconds_(volume.now().seconds),
      folded_commit_(volume.catalog().state()->commit()) {}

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
  const auto turn = TRY(take_turn(volume_, progress));
  // One step that fails, for want of space say, must not keep the others from making room.
  const std::array<Status, 5> steps{volume_.tidy(), clean_if_due(progress), merge_timeline(volume_),
                                    repack_if_due(progress), merge_timeline(volume_)};
  for (const Status& step : steps) TRY(step);
  return {};
}

Status Housekeeper::clean_if_due(const Progress& progress) {
  const Settings settings = volume_.settings();
  const bool low = volume_.space().is_low();
  const int64_t spacing =
      low ? 0
          : std::min<int64_t>(kHour,
                              static_cast<int64_t>(settings.keep_seconds) / kCleaningsPerRetention);
  const int64_t started = volume_.now().seconds;
  if (std::abs(started - cleaned_seconds_) < std::max(spacing, clean_pause_seconds_)) return {};

  const auto timer = std::chrono::steady_clock::now();
  const Retention retention =
      low ? Retention{} : Retention{settings.keep_seconds, settings.keep_commits};
  const CleanReport cleaned = TRY(drop_history(volume_, retention, /*dry_run=*/false, progress));
  if (low && cleaned.records > 0 && settings.keeps_history()) {
    log_warning(
        fmt::format("the disk of {} is nearly full: history was given up, snapshots were not",
                    volume_.directory().path()));
  }
  cleaned_seconds_ = started;
  const auto took = std::chrono::steady_clock::now() - timer;
  clean_pause_seconds_ =
      cleaned.records > 0 ? 0 : took * kCleaningDutyDivisor / std::chrono::seconds(1);
  return {};
}

Result<std::vector<Ino>> Housekeeper::changed_large_files(const State& state) const {
  Timeline::Runs recent = state.timeline().runs();
  std::erase_if(recent, [&](auto& run) { return run->range().last <= folded_commit_; });
  std::vector<Ino> files;
  TRY(Timeline(recent).scan(keys::kTree, [&](std::string_view key, auto) {
    const keys::TreeKey parsed = keys::parse_tree(key);
    if (parsed.part == keys::Part::kExtent && (files.empty() || files.back() != parsed.ino)) {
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
  const bool settled = volume_.unsealed().bytes == 0 || volume_.space().is_low() ||
                       now - settled_seconds_ >= kLongestWaitSeconds;
  std::string basis = fmt::format("{} {} {}", volume_.catalog().state()->commit(), settled,
                                  now / static_cast<int64_t>(kMinute));
  for (const Setting& setting : all_settings()) basis += " " + setting.get(settings);
  if (basis == planned_for_) return {};

  const RepackContext context{volume_, progress, report_};
  if (settled) settled_seconds_ = now;
  const CommitNumber commit = volume_.catalog().state()->commit();
  const std::vector<Ino> files = TRY(changed_large_files(*volume_.catalog().state()));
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

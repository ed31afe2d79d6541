#include "packer/history/when.h"

#include "base/calendar.h"
#include "base/text.h"

namespace packfs {
namespace {

Result<CommitNumber> commit_at(const State& state, Time time, bool as_start) {
  std::optional<Commit> oldest, found;
  TRY(state.scan(keys::kCommits, [&](auto, std::string_view value) -> Result<bool> {
    const Commit commit = TRY(decode<Commit>(value));
    if (!oldest) oldest = commit;
    // Times are shown in whole seconds, and a time as shown must find its commit. But a range
    // must not skip what was committed within its first second.
    const bool by_then =
        time.nanos == 0 && !as_start ? commit.time.seconds <= time.seconds : commit.time <= time;
    if (by_then) found = commit;
    return by_then;
  }));
  if (found) return found->number;
  if (!oldest) return fail(kDamaged, "the list of commits is missing");
  if (oldest->number == 0 && as_start) return 0;
  return fail(ERANGE, "{} is before the oldest commit that is still known, {} at {}",
              format_time(time), oldest->number, format_time(oldest->time));
}

}  // namespace

Result<CommitNumber> resolve_when(const State& state, std::string_view when, Time now,
                                  bool as_start) {
  std::string_view text = trim(when);
  std::string_view only;
  for (const std::string_view prefix : {"commit:", "snapshot:", "time:"}) {
    if (text.starts_with(prefix)) only = prefix;
  }
  text.remove_prefix(only.size());
  const auto may_be = [&](std::string_view prefix) { return only.empty() || only == prefix; };

  const auto snapshot =
      may_be("snapshot:") ? TRY(find_record<Snapshot>(state, snapshot_key(text))) : std::nullopt;
  const auto number = text == "latest" ? Result<uint64_t>(state.commit()) : parse_number(text);
  const bool is_commit = may_be("commit:") && number;
  const auto time = may_be("time:") ? parse_time(text, now) : std::optional<Time>();
  if (snapshot && ((is_commit && *number <= state.commit()) || (time && *time))) {
    const std::string_view other = is_commit ? "commit" : "time";
    return fail(EINVAL, "'{0}' is both a snapshot and a {1}; write snapshot:{0} or {1}:{0}",
                printable(text), other);
  }
  if (snapshot) return snapshot->commit;
  if (is_commit) {
    if (*number <= state.commit()) return *number;
    return fail(ERANGE,
                "there is no commit {}, as the last is {}; a date is written like 2026-12-25",
                *number, state.commit());
  }
  if (const auto moment = TRY(time)) return commit_at(state, *moment, as_start);

  const auto snapshots = TRY(all_records<Snapshot>(state, keys::kSnapshots));
  std::vector<std::string_view> names{"latest"};
  for (const Snapshot& each : snapshots) names.push_back(each.name);
  return fail(
      EINVAL,
      "'{}' is not a commit number, a snapshot, or a time like '2h ago' or '2026-12-25 14:30'{}",
      printable(when), suggestion(text, names));
}

}  // namespace packfs

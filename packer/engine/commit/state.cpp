#include "packer/engine/commit/state.h"

#include <algorithm>

#include "base/logging.h"
#include "index/table/fallback_table.h"

namespace packfs {
namespace {

std::shared_ptr<const Table> rows_of(const std::shared_ptr<const Table>& timeline,
                                     const std::shared_ptr<const Table>& index,
                                     std::shared_ptr<std::atomic<bool>> index_failed) {
  if (!index) return timeline;
  return std::make_shared<FallbackTable>(
      index,
      [timeline, failed = std::move(index_failed)](
          const Table& table, const Error& error) -> Result<FallbackTable::Pointer> {
        if (&table == timeline.get()) return fail(error);
        if (!failed->exchange(true))
          log_error(error.message + "; reading the timeline until the index is rebuilt");
        return timeline;
      });
}

}  // namespace

State::State(const Head& head, Timeline timeline, std::shared_ptr<LeafReader> leaves,
             std::shared_ptr<const Table> index, std::shared_ptr<std::atomic<bool>> index_failed)
    : head_(head),
      timeline_(std::make_shared<Timeline>(std::move(timeline))),
      index_(std::move(index)),
      leaves_(rows_of(timeline_, index_, std::move(index_failed)), std::move(leaves)) {}

Status State::check_retains(CommitNumber number) const {
  if (number > commit()) return fail(ERANGE, "there is no commit {}", number);
  if (number >= head_.oldest_state) return {};
  const auto snapshots = TRY(all_records<Snapshot>(*this, keys::kSnapshots));
  if (std::ranges::count(snapshots, number, &Snapshot::commit) > 0) return {};
  return fail(ERANGE, "commit {} is no longer retained: the oldest is {}, apart from snapshots",
              number, head_.oldest_state);
}

}  // namespace packfs

#include "packer/engine/replay.h"

#include "index/tree/change.h"

namespace packfs {

void Backlog::add(Time time, Logged logged) {
  constexpr uint64_t kOverheadBytes = 64;
  if (transactions_.empty()) since_ = time;
  memory_bytes_ += kOverheadBytes + logged.transaction.size();
  transactions_.push_back(std::move(logged));
}

Status Backlog::replay(Logged logged, const std::shared_ptr<Overlay>& tree) {
  Transaction transaction = TRY(decode<Transaction>(logged.transaction));
  Overlay edits(tree);
  for (Change& change : transaction.changes) TRY(apply_change(edits, transaction.time, change));
  tree->absorb(std::move(edits));
  add(transaction.time, std::move(logged));
  return {};
}

Replayed::Replayed(State::Pointer base)
    : state(std::move(base)),
      tree(std::make_shared<Overlay>(state)),
      extent{.end = state->head().log_position} {}

Result<Replayed> replay_log(const StoreDirectory& directory, const State::Pointer& state,
                            OpenMode mode, bool skip_damage) {
  const uint64_t store_id = state->head().store_id;
  const uint64_t from = state->head().log_position;
  const uint64_t mark = TRY(read_log_mark(directory.disk(), directory.log_path(), store_id));
  Replayed replayed(state);
  replayed.log = std::make_shared<LogReader>(
      TRY(LogReader::open(directory.disk(), directory.log_path(), store_id, from, mode)));
  uint64_t skipped_bytes = 0;
  const auto visit = [&](uint64_t position, const log_format::RecordHead& head) -> Status {
    const Status applied = replayed.backlog.replay({position, head.changes}, replayed.tree);
    if (!applied && !skip_damage) {
      return fail(kDamaged, "the change at position {} of the log cannot be applied: {}", position,
                  applied.error().message);
    }
    if (!applied) skipped_bytes += head.record_bytes();
    return {};
  };
  replayed.extent = TRY(replayed.log->replay(from, mark, skip_damage, visit));
  replayed.extent.lost_bytes += skipped_bytes;
  return replayed;
}

}  // namespace packfs

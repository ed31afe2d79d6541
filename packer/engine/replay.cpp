#include "packer/engine/replay.h"

#include "index/tree/change.h"
#include "index/tree/keys.h"
#include "index/tree/tree.h"

namespace packfs {
namespace {

// Spares the index the look-ups in directories that were made since, as before each create there.
class KnownToLackNewInodes final : public Table {
 public:
  explicit KnownToLackNewInodes(State::Pointer state)
      : state_(std::move(state)),
        first_new_(Tree(*state_).totals().value_or(Totals{.next_id = UINT64_MAX}).next_id) {}

  Result<std::string> get(std::string_view key) const override {
    if (key.starts_with(keys::kTree)) {
      const keys::TreeKey parsed = keys::parse_tree(key);
      if (parsed.part == keys::Part::kName && parsed.ino >= first_new_) return std::string();
    }
    return state_->get(key);
  }
  std::unique_ptr<Cursor> seek(std::string_view prefix, std::string_view from) const override {
    return state_->seek(prefix, from);
  }

 private:
  const State::Pointer state_;
  const Ino first_new_;
};

}  // namespace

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
      tree(std::make_shared<Overlay>(std::make_shared<KnownToLackNewInodes>(state))),
      extent{.end = state->head().log_position} {}

Result<Replayed> replay_log(const StoreDirectory& directory, const State::Pointer& state,
                            OpenMode mode, bool skip_damage, const StoreKey::Pointer& key) {
  const uint64_t store_id = state->head().store_id;
  const uint64_t from = state->head().log_position;
  const uint64_t mark = TRY(read_log_mark(directory.disk(), directory.log_path(), store_id));
  Replayed replayed(state);
  replayed.log = std::make_shared<LogReader>(TRY(LogReader::open(
      directory.disk(), directory.log_path(), {store_id, cipher_for(key, "log")}, from, mode)));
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

#include "packer/engine/tree_reader.h"

#include <algorithm>

#include "index/table/fallback_table.h"
#include "index/tree/past_table.h"

namespace packfs {

TreeReader::TreeReader(CommittedState& committed, LiveTree& live, uint64_t cache_bytes,
                       Writer writer)
    : committed_(committed),
      live_(live),
      writer_(writer),
      contents_(committed, cache_bytes, /*decode_ahead=*/true) {}

State::Pointer TreeReader::newest_known() const {
  const State::Pointer shown = committed_.state();
  const std::lock_guard lock(mutex_);
  return newest_ && newest_->commit() >= shown->commit() ? newest_ : shown;
}

State::Pointer TreeReader::state_after(const State* failed) {
  State::Pointer known = newest_known();
  if (known.get() != failed) return known;
  const auto newest = committed_.read_newest();
  if (!newest || (*newest)->commit() < known->commit()) return nullptr;
  const auto ranges = [](const Run::Pointer& run) { return run->range(); };
  if (std::ranges::equal((*newest)->timeline().runs(), known->timeline().runs(), {}, ranges,
                         ranges))
    return nullptr;
  const std::lock_guard lock(mutex_);
  return newest_ = *newest;
}

View TreeReader::view() {
  View view = live_.view();
  // Without a log it may be a remote store's, whose runs do not stay readable while they are open.
  if (view.sources().log) return view;
  const State::Pointer state = view.state();
  return {lasting(state, state->head().commit.number, state->head().commit),
          view.sources(),
          {},
          &live_.references()};
}

Result<View> TreeReader::view_at(CommitNumber commit) {
  const State::Pointer state = committed_.state();
  TRY(state->check_retains(commit));
  if (writer_ == Writer::kHere)
    return View(std::make_shared<PastTable>(state, commit, commit == state->commit()), {state},
                {commit});
  return View(lasting(state, commit, TRY(find_record<Commit>(*state, commit_key(commit)))), {state},
              {commit});
}

std::shared_ptr<const Table> TreeReader::lasting(const State::Pointer& state, CommitNumber commit,
                                                 std::optional<Commit> known) {
  const auto successor = [this, commit, known](
                             const Table& failed,
                             const Error& error) -> Result<FallbackTable::Pointer> {
    const auto* tried = static_cast<const State*>(&static_cast<const PastTable&>(failed).present());
    const State::Pointer newer = error.code == ESTALE ? state_after(tried) : nullptr;
    if (!newer) return fail(error);
    // A take-over may have put another commit in its place.
    const auto same = find_record<Commit>(*newer, commit_key(commit));
    if (known && same && *same && (*same)->hash != known->hash) return fail(error);
    if (newer->check_retains(commit).failed_with(ERANGE)) {
      return fail(ESTALE,
                  "the store's writer has given up commit {} while it was read; read a snapshot, "
                  "or raise the setting keep",
                  commit);
    }
    return std::make_shared<const PastTable>(newer, commit, commit == newer->commit());
  };
  return std::make_shared<FallbackTable>(
      std::make_shared<PastTable>(state, commit, commit == state->commit()), successor);
}

Result<std::string> TreeReader::read(const View& view, Ino ino, uint64_t offset, uint64_t count) {
  const Inode inode = TRY(view.tree().inode(ino));
  if (!inode.is_file()) return fail(inode.is_directory() ? EISDIR : EINVAL);
  if (offset >= inode.size) return std::string();
  const uint64_t until = offset + std::min(count, inode.size - offset);
  const std::vector<Extent> extents = TRY(view.tree().extents(inode, offset, until));
  auto bytes = contents_.read(view.sources(), extents, offset, until);
  for (State::Pointer tried; writer_ == Writer::kElsewhere &&
                             (bytes.failed_with(kDamaged) || bytes.failed_with(ESTALE));) {
    if (!(tried = state_after(tried.get()))) break;
    for (const Extent& extent : extents) {
      if (extent.sealed() && tried->get(content_key(extent.content)) == std::string()) {
        return fail(ESTALE,
                    "the store's writer has given up this version of the file while it was read; "
                    "read a snapshot, or raise the setting keep");
      }
    }
    bytes = contents_.read({tried, view.sources().log}, extents, offset, until);
  }
  return bytes;
}

}  // namespace packfs

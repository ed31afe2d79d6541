#include "packer/engine/index_mender.h"

namespace packfs {

Status IndexMender::mend(const Progress& progress) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || committed_.index_is_sound()) return {};
  // While the timeline is damaged too, the old index serves what it can.
  if (const State::Pointer state = committed_.state(); state->index() != nullptr)
    TRY(state->timeline().read_all(progress));
  bool needed = false;
  // The first round lets go of the old index; only then can it be replaced.
  for (int round = 0; round < 2 && !needed && !committed_.index_is_sound(); ++round) {
    TRY(committer_.between_commits([&](CommittedState& committed) -> Status {
      needed = TRY(committed.needs_new_index());
      return {};
    }));
  }
  if (!needed) return {};
  const auto index = TRY(committed_.build_index(progress));
  return committer_.between_commits(
      [&](CommittedState& committed) { return committed.adopt_index(index); });
}

}  // namespace packfs

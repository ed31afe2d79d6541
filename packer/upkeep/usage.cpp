#include "packer/upkeep/usage.h"

#include <algorithm>

#include "packer/engine/storage/object_listing.h"

namespace packfs {

Result<Usage> recorded_usage(Volume& volume) {
  const State::Pointer state = volume.state();
  Usage usage;
  usage.totals = TRY(volume.reader().view().tree().totals());
  usage.last_commit = state->head().commit;
  usage.unsealed_bytes = volume.live().unsealed().bytes;
  usage.block_bytes = volume.settings().block_bytes;

  for (const Container& container : TRY(all_records<Container>(*state, keys::kContainers))) {
    ++usage.containers;
    ++usage.containers_by_quarter[std::min<uint64_t>(
        3, 4 * container.stored_bytes / usage.block_bytes)];
    const auto history = static_cast<uint64_t>(container.bytes_for(container.history_weight));
    const uint64_t dead = container.stored_bytes - container.needed_bytes();
    usage.history_bytes += history;
    usage.dead_bytes += dead;
    usage.live_bytes += container.stored_bytes - history - dead;
  }
  for (const Container& object : TRY(all_records<Container>(*state, keys::kLeafObjects)))
    usage.leaf_bytes += object.stored_bytes;
  return usage;
}

Result<Usage> measure_usage(Volume& volume) {
  Usage usage = TRY(recorded_usage(volume));
  usage.leaf_bytes = 0;  // the listing has those that a reader still pins, too
  const uint64_t recorded_bytes = usage.stored_bytes();
  uint64_t listed_bytes = 0;
  for (const auto& [name, bytes] : TRY(list_objects(volume.committed().store()))) {
    ++usage.backend_objects;
    (holds_leaves(name.id) ? usage.leaf_bytes : listed_bytes) += bytes;
  }
  // Retired containers that a reader still pins.
  usage.dead_bytes += listed_bytes - std::min(listed_bytes, recorded_bytes);
  for (const DirectoryEntry& object : TRY(volume.committed().store().list(run_format::kFolder))) {
    ++usage.backend_objects;
    usage.timeline_bytes += object.size;
  }
  // A state directory's own parity is no part of the store.
  for (const DirectoryEntry& parity :
       TRY(volume.safeguards().places().back().parity->list_parity())) {
    ++usage.backend_objects;
    usage.parity_bytes += parity.size;
  }
  const StoreDirectory& directory = volume.directory();
  usage.log_bytes = directory.disk().bytes_in(directory.log_path());
  usage.index_bytes = directory.disk().bytes_in(directory.index_path()) +
                      directory.disk().bytes_in(directory.content_index_path());
  return usage;
}

}  // namespace packfs

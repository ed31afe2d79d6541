#pragma once

// Which containers to repack. Pure: it touches no disk.

#include <span>

#include "index/tree/commit_records.h"
#include "packer/engine/storage/settings.h"

namespace packfs {

struct RepackJob {
  enum class Reason : uint8_t { kSmall, kDead, kArchive, kFull };

  Reason reason = Reason::kSmall;
  std::vector<Container> inputs;
  bool archive = false;

  uint64_t stored_bytes() const;
  // About what the outputs will take.
  uint64_t needed_bytes() const;
};

struct Situation {
  CommitNumber commit = 0;
  int64_t now_seconds = 0;
  uint64_t room_bytes = UINT64_MAX;  // no job of several containers needs more
  bool eager = false;                // merge all that is small, without waiting for a trigger
  bool archive_all = false;
  bool deletes_settled = true;  // otherwise dead space waits: more may be about to die
};

// No container is in two jobs. Those that free most come first.
std::vector<RepackJob> plan_repack(std::span<const Container> containers, const Settings& settings,
                                   const Situation& situation);

// How many evenly filled containers hold that much.
uint64_t containers_for(uint64_t stored_bytes, uint64_t block_bytes);
// Whether merging could still improve it.
bool is_small(const Container& container, uint64_t block_bytes);

}  // namespace packfs

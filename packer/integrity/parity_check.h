#pragma once

#include "base/progress.h"
#include "packer/engine/storage/safeguards.h"

namespace packfs {

struct ParityReport {
  uint64_t objects = 0;
  std::vector<std::string> healed;
  std::vector<std::string> mendable;  // but not by this caller
  std::vector<std::string> damaged;
  std::vector<std::string> unprotected;  // so nothing is known of them
};

// Compares the stored bytes of every object with its parity, which needs no key. One who holds the
// lock of a local store has it heal them. Nothing else vouches for the parity then, so what it
// replaces is set aside.
Result<ParityReport> check_by_parity(Safeguards& safeguards, bool heals, const Progress& progress);

}  // namespace packfs

#pragma once

// Mending from outside the store. Bytes are known by their size and hash alone, so it does not
// matter where a donor has them, and no other bytes are taken.

#include "packer/engine/writable_volume.h"
#include "packer/interchange/item.h"

namespace packfs {

// Either or neither.
struct Donor {
  Volume* store = nullptr;
  Source* files = nullptr;
};

struct Donated {
  uint64_t contents = 0;
  uint64_t bytes = 0;
  uint64_t still_lost = 0;  // contents
};

// The caller of these two holds the maintenance lock.
// Packs anew what cannot be read of these containers, as far as the donor has it.
Result<Donated> recover_contents(WritableVolume& volume, std::span<const Container> damaged,
                                 const Donor& donor, const Progress& progress);
// Writes anew the unreadable leaves that a copy has as they were. Returns how many.
Result<uint64_t> recover_leaves(WritableVolume& volume, Volume& copy, const Progress& progress);

// Mends the containers that are known to be damaged from the store's own files, as an import of the
// originals leaves them. Quick if there are none.
Result<Donated> recover_from_own_files(WritableVolume& volume, const Progress& progress);

}  // namespace packfs

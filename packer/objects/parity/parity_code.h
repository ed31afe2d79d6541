#pragma once

// Reed-Solomon parity over the bytes of one object (docs/store-format.md).

#include <map>

#include "base/disk.h"

namespace packfs {

inline constexpr uint64_t kMostParityPercent = 25;

// `seed` ties parity to its object: with any other, it counts as damaged.
Result<std::string> make_parity(const Readable& object, uint64_t percent, uint64_t seed);

// What makes a damaged object right again.
struct Patches {
  uint64_t object_bytes = 0;
  std::map<uint64_t, std::string> bytes;  // by offset
  bool complete = true;                   // if not, some damage is beyond the parity's reach

  uint64_t size() const;
  // As Readable::read. What is neither patched nor there reads as zeros.
  Result<std::string> read(const Readable& object, uint64_t offset, size_t count) const;
};

// Reads all of the object. Each patch matches the checksum of what it stands for, whatever is wrong
// with `parity`. Fails with kDamaged if that is of no use at all.
Result<Patches> find_patches(const Readable& object, std::string_view parity, uint64_t seed);

}  // namespace packfs

#pragma once

#include <cstdint>

namespace packfs {

// How many files this process may have open.
uint64_t descriptor_limit();
// Raises that as far as the process may, and returns it.
uint64_t raise_descriptor_limit();

}  // namespace packfs

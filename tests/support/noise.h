#pragma once

#include <random>
#include <string>

namespace packfs {

// Bytes that do not compress, the same for the same seed.
inline std::string noise(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

}  // namespace packfs

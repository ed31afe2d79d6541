#include "base/coding.h"

#include <endian.h>
#include <xxhash.h>

#include <bit>

namespace packfs {

void put_fixed(std::string& out, uint64_t value, size_t width_bytes) {
  const uint64_t stored = htole64(value);
  out.append(reinterpret_cast<const char*>(&stored), width_bytes);
}

void put_ordered(std::string& out, uint64_t value) {
  const size_t width = (std::bit_width(value) + 7) / 8;
  out += static_cast<char>(width);
  for (size_t i = width; i > 0; --i) out += static_cast<char>(value >> (8 * (i - 1)));
}

uint64_t Decoder::long_varint() {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  reject();
  return 0;
}

uint64_t Decoder::ordered() {
  const uint64_t width = fixed(1);
  if (width > sizeof(uint64_t)) reject();
  uint64_t value = 0;
  for (const char byte : bytes(width)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

void Decoder::reject() {
  ok_ = false;
  rest_ = {};
}

uint64_t checksum(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace packfs

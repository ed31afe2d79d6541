#pragma once

#include "base/coding.h"

// A writer and a reader with the same calls, so that one function codes a record both ways. They
// store a number as its difference to a likely one, which compresses to nothing.
namespace packfs {

class DifferenceWriter {
 public:
  template <class T>
  void plain(const T& value) {
    encode_to(bytes, value);
  }
  template <class T, class Base>
  void relative(T value, Base base) {
    plain(static_cast<int64_t>(static_cast<uint64_t>(value) - static_cast<uint64_t>(base)));
  }

  // For what is either equal to the base or unrelated to it.
  void same_or_plain(uint32_t value, uint32_t base) {
    plain(value == base ? 0 : uint64_t{value} + 1);
  }

  std::string bytes;
};

class DifferenceReader {
 public:
  explicit DifferenceReader(std::string_view body) : in_(body) {}

  template <class T>
  void plain(T& value) {
    decode_from(in_, value);
  }
  template <class T, class Base>
  void relative(T& value, Base base) {
    int64_t difference = 0;
    plain(difference);
    value = static_cast<T>(static_cast<uint64_t>(base) + static_cast<uint64_t>(difference));
  }
  void same_or_plain(uint32_t& value, uint32_t base) {
    const uint64_t stored = in_.varint();
    value = stored == 0 ? base : static_cast<uint32_t>(stored - 1);
  }
  Status finish() const {
    if (!in_.finished()) return fail(kDamaged, "a stored record is malformed");
    return {};
  }

 private:
  Decoder in_;
};

}  // namespace packfs

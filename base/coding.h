#pragma once

// The byte coding of every stored structure (docs/store-format.md).

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/result.h"

// Lists the members of a struct that are stored, in their stored order.
#define PACKFS_FIELDS(...)                        \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace packfs {

inline void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}
// Little-endian, and at most 8 bytes.
void put_fixed(std::string& out, uint64_t value, size_t width_bytes);
// A width byte, then big-endian: byte order is number order.
void put_ordered(std::string& out, uint64_t value);

// Reads untrusted bytes. After the first problem every read gives zero and ok() is false.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  uint64_t varint() {
    if (!rest_.empty() && static_cast<uint8_t>(rest_.front()) < 0x80) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      return byte;
    }
    return long_varint();
  }
  uint64_t fixed(size_t width_bytes) {
    uint64_t value = 0;
    if (const std::string_view taken = bytes(width_bytes); !taken.empty())
      std::memcpy(&value, taken.data(), width_bytes);
    return le64toh(value);
  }
  uint64_t ordered();
  std::string_view bytes(uint64_t count) {
    if (count > rest_.size()) {
      reject();
      return {};
    }
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }
  void reject();

  std::string_view rest() const { return rest_; }
  bool ok() const { return ok_; }
  bool finished() const { return ok_ && rest_.empty(); }

 private:
  uint64_t long_varint();

  std::string_view rest_;
  bool ok_ = true;
};

// An optional last field of a record, which takes no byte while it is absent. Such a record ends
// only where its bytes do, so within another value it is coded as a string.
template <class T>
struct Trailing : std::optional<T> {
  using std::optional<T>::operator=;
};

namespace detail {
template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

template <class T>
constexpr bool is_open_ended() {
  if constexpr (requires(T record) { record.fields(); }) {
    using Fields = decltype(std::declval<T&>().fields());
    using Last = std::tuple_element_t<std::tuple_size_v<Fields> - 1, Fields>;
    return kIs<std::remove_cvref_t<Last>, Trailing>;
  }
  return false;
}

template <size_t kIndex = 0, class Variant>
bool select_alternative(Variant& variant, uint64_t index) {
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    return false;
  } else {
    if (index != kIndex) return select_alternative<kIndex + 1>(variant, index);
    variant.template emplace<kIndex>();
    return true;
  }
}
}  // namespace detail

template <bool kNested = false, class T>
void encode_to(std::string& out, const T& value) {
  if constexpr (kNested && detail::is_open_ended<T>()) {
    std::string bytes;
    encode_to(bytes, value);
    encode_to(out, bytes);
  } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
    put_varint(out, static_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, int64_t>) {
    put_varint(out, (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63));
  } else if constexpr (std::is_same_v<T, std::string>) {
    put_varint(out, value.size());
    out += value;
  } else if constexpr (detail::kIs<T, std::optional>) {
    encode_to(out, value.has_value());
    if (value) encode_to<true>(out, *value);
  } else if constexpr (detail::kIs<T, Trailing>) {
    if (value) encode_to(out, *value);
  } else if constexpr (detail::kIs<T, std::vector>) {
    put_varint(out, value.size());
    for (const auto& item : value) encode_to<true>(out, item);
  } else if constexpr (detail::kIs<T, std::variant>) {
    put_varint(out, value.index());
    std::visit([&](const auto& held) { encode_to<true>(out, held); }, value);
  } else {
    std::apply([&](const auto&... field) { (encode_to<true>(out, field), ...); }, value.fields());
  }
}

template <bool kNested = false, class T>
void decode_from(Decoder& in, T& value) {
  if constexpr (kNested && detail::is_open_ended<T>()) {
    Decoder own(in.bytes(in.varint()));
    decode_from(own, value);
    if (!own.finished()) in.reject();
  } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
    const uint64_t number = in.varint();
    value = static_cast<T>(number);
    if (static_cast<uint64_t>(value) != number) in.reject();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    const uint64_t number = in.varint();
    value = static_cast<int64_t>((number >> 1) ^ (0 - (number & 1)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = in.bytes(in.varint());
  } else if constexpr (detail::kIs<T, std::optional>) {
    if (in.varint() != 0) decode_from<true>(in, value.emplace());
  } else if constexpr (detail::kIs<T, Trailing>) {
    if (!in.rest().empty()) decode_from(in, value.emplace());
  } else if constexpr (detail::kIs<T, std::vector>) {
    for (uint64_t left = in.varint(); left > 0 && in.ok(); --left) {
      decode_from<true>(in, value.emplace_back());
    }
  } else if constexpr (detail::kIs<T, std::variant>) {
    if (!detail::select_alternative(value, in.varint())) in.reject();
    std::visit([&](auto& held) { decode_from<true>(in, held); }, value);
  } else {
    std::apply([&](auto&... field) { (decode_from<true>(in, field), ...); }, value.fields());
  }
}

template <class T>
std::string encode(const T& value) {
  std::string out;
  encode_to(out, value);
  return out;
}

// Fails with kDamaged unless `bytes` are exactly one T.
template <class T>
Result<T> decode(std::string_view bytes) {
  Decoder in(bytes);
  T value{};
  decode_from(in, value);
  if (!in.finished()) return fail(kDamaged, "a stored record is malformed");
  return value;
}

// XXH3, 64 bits. Good against accidents only.
uint64_t checksum(std::string_view bytes, uint64_t seed = 0);

}  // namespace packfs

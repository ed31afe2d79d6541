#pragma once

// The log's bytes and file names (docs/store-format.md). A position counts bytes from the start of
// the first segment ever; each segment is named by the position at which it starts.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/crypto/record_cipher.h"
#include "base/result.h"

namespace packfs::log_format {

inline constexpr std::string_view kMagic = "\xf7pfl";
inline constexpr size_t kFixedBytes = 38;
inline constexpr size_t kMaxChangesBytes = size_t{4} << 20;
inline constexpr size_t kMaxDataBytes = size_t{1} << 20;

// A record is its head, the same head again, then its data. With one bad head the change is still
// known, and with bad data so is the one file that is harmed.
struct RecordHead {
  bool second = false;  // which copy this is
  uint64_t synced = 0;  // the log was durable up to here when the record was written
  uint64_t data_bytes = 0;
  uint64_t data_hash = 0;
  std::string changes;

  uint64_t head_bytes() const { return kFixedBytes + changes.size(); }
  uint64_t record_bytes() const { return 2 * head_bytes() + data_bytes; }
};

// The checksums cover the store and the position, so a record is valid nowhere else.
// The data follows the heads.
std::string encode_heads(uint64_t store_id, uint64_t position, uint64_t synced,
                         std::string_view changes, std::string_view data);

// The size that the head at the start of `bytes` claims, within bounds; 0 if there is no head.
size_t claimed_head_bytes(std::string_view bytes);
// Nothing unless a sound head starts `bytes`. Fails if it is of a newer version.
Result<std::optional<RecordHead>> decode_head(uint64_t store_id, uint64_t position,
                                              std::string_view bytes);

// What makes a log one store's. In an encrypted store a record's changes and data are each sealed,
// before they are given heads and checksums. Both are bound to their position, and the data
// to its changes.
struct Owner {
  Owner(uint64_t id, std::shared_ptr<const RecordCipher> record_cipher = nullptr)
      : store_id(id), cipher(std::move(record_cipher)) {}

  static std::string context_of_changes(uint64_t position) {
    return fmt::format("changes at {}", position);
  }
  static std::string context_of_data(uint64_t position, std::string_view sealed_changes) {
    return fmt::format("data at {} {}", position, sealed_changes.substr(0, crypto::kNonceBytes));
  }

  uint64_t store_id;
  std::shared_ptr<const RecordCipher> cipher;  // null unless it is encrypted
};

// The mark repeats the synced position outside the segments, so that a cut one is noticed.
inline constexpr std::string_view kMarkName = "synced";
std::string encode_mark(uint64_t store_id, uint64_t position);
// 0 for a torn mark.
uint64_t decode_mark(uint64_t store_id, std::string_view bytes);

std::string segment_name(uint64_t start);
std::optional<uint64_t> segment_start(std::string_view name);

}  // namespace packfs::log_format

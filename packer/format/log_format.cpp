#include "packer/format/log_format.h"

#include "base/coding.h"
#include "base/text.h"

namespace packfs::log_format {
namespace {

constexpr uint64_t kVersion = 1;
constexpr size_t kCheckedFrom = 12;  // after the magic and the checksum
constexpr size_t kCopyAt = 5;        // in the checked bytes
constexpr std::string_view kSuffix = ".log";

}  // namespace

std::string encode_heads(uint64_t store_id, uint64_t position, uint64_t synced,
                         std::string_view changes, std::string_view data) {
  std::string checked;
  checked.reserve(kFixedBytes + changes.size());
  put_fixed(checked, changes.size(), 4);
  put_fixed(checked, kVersion, 1);
  put_fixed(checked, 0, 1);
  put_fixed(checked, data.size(), 4);
  put_fixed(checked, synced, 8);
  put_fixed(checked, checksum(data), 8);
  checked += changes;

  std::string record;
  record.reserve(2 * (kCheckedFrom + checked.size()));
  for (const char copy : {'\0', '\1'}) {
    checked[kCopyAt] = copy;
    const uint64_t sum = checksum(checked, store_id ^ (position + record.size()));
    record += kMagic;
    put_fixed(record, sum, 8);
    record += checked;
  }
  return record;
}

size_t claimed_head_bytes(std::string_view bytes) {
  if (bytes.size() < kFixedBytes || !bytes.starts_with(kMagic)) return 0;
  const uint64_t changes_bytes = Decoder(bytes.substr(kCheckedFrom)).fixed(4);
  return changes_bytes > kMaxChangesBytes + RecordCipher::kAddedBytes ? 0
                                                                      : kFixedBytes + changes_bytes;
}

Result<std::optional<RecordHead>> decode_head(uint64_t store_id, uint64_t position,
                                              std::string_view bytes) {
  const std::optional<RecordHead> none;
  const size_t size = claimed_head_bytes(bytes);
  if (size == 0 || size > bytes.size()) return none;
  Decoder in(bytes.substr(kMagic.size(), size - kMagic.size()));
  const uint64_t sum = in.fixed(8);
  if (sum != checksum(in.rest(), store_id ^ position)) return none;
  in.fixed(4);
  if (const uint64_t version = in.fixed(1); version != kVersion) {
    return fail(ENOTSUP, "the log has version {}; this packfs reads version {}", version, kVersion);
  }
  RecordHead head;
  head.second = in.fixed(1) != 0;
  head.data_bytes = in.fixed(4);
  head.synced = in.fixed(8);
  head.data_hash = in.fixed(8);
  head.changes = in.rest();
  if (head.data_bytes > kMaxDataBytes + RecordCipher::kAddedBytes) return none;
  return std::optional(std::move(head));
}

std::string encode_mark(uint64_t store_id, uint64_t position) {
  std::string mark;
  put_fixed(mark, position, 8);
  put_fixed(mark, checksum(mark, store_id), 8);
  return mark;
}

uint64_t decode_mark(uint64_t store_id, std::string_view bytes) {
  const uint64_t position = Decoder(bytes).fixed(8);
  return bytes == encode_mark(store_id, position) ? position : 0;
}

std::string segment_name(uint64_t start) { return fmt::format("{:020}{}", start, kSuffix); }

std::optional<uint64_t> segment_start(std::string_view name) {
  const auto start = parse_number(name.substr(0, name.find('.')));
  if (!start || name != segment_name(*start)) return std::nullopt;
  return *start;
}

}  // namespace packfs::log_format

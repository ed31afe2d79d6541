#include "packer/format/run_format.h"

#include <algorithm>

#include "base/compression.h"
#include "base/text.h"

namespace packfs::run_format {
namespace {

constexpr uint64_t kVersionWithoutLeaves = 1;
constexpr uint64_t kVersion = 2;
constexpr std::string_view kMagic = "pfsT";
constexpr int kLevel = 3;
constexpr uint64_t kMaxBlockBytes = 64 * kMiB;
constexpr uint64_t kMaxSummaryBytes = kGiB;

}  // namespace

std::vector<std::string> object_names(Range range) {
  const std::string stem = fmt::format("{}/{:010}", kFolder, range.last);
  if (range.is_checkpoint()) return {stem + ".checkpoint", stem + ".checkpoint-copy"};
  if (range.first == range.last) return {stem + ".commit"};
  return {fmt::format("{}.{:010}.merged", stem, range.first)};
}

std::optional<Range> parse_name(std::string_view name_in_folder) {
  const auto pieces = split(name_in_folder, '.');
  if (pieces.size() < 2) return std::nullopt;
  const CommitNumber last = parse_number(pieces[0]).value_or(0);
  const Range range{pieces[1] == "commit" ? last : parse_number(pieces[1]).value_or(0), last};
  const std::string name = fmt::format("{}/{}", kFolder, name_in_folder);
  if (range.first > last || std::ranges::count(object_names(range), name) == 0) return std::nullopt;
  return range;
}

Result<std::string> encode_trailer(const Summary& summary) {
  const uint64_t version = summary.has_leaves ? kVersion : kVersionWithoutLeaves;
  std::string trailer = TRY(compress(encode(version) + encode(summary), kLevel));
  put_fixed(trailer, trailer.size(), 8);
  return trailer.append(kMagic);
}

Result<uint64_t> decode_footer(std::string_view footer) {
  Decoder in(footer);
  const uint64_t size = in.fixed(8);
  if (in.rest() != kMagic) return fail(kDamaged, "its end is missing");
  return size;
}

Result<Summary> decode_summary(std::string_view frame) {
  const std::string plain = TRY(decompress(frame, kMaxSummaryBytes));
  Decoder in(plain);
  const uint64_t version = in.varint();
  if (version != kVersion && version != kVersionWithoutLeaves) {
    return fail(ENOTSUP, "the timeline has version {}; this packfs reads up to version {}", version,
                kVersion);
  }
  Summary summary = TRY(decode<Summary>(in.rest()));
  summary.has_leaves = version == kVersion;
  return summary;
}

void BlockBuilder::add(std::string_view key, std::string_view value) {
  const auto shared = static_cast<size_t>(std::ranges::mismatch(key, last_key_).in1 - key.begin());
  put_varint(keys_, shared);
  put_varint(keys_, key.size() - shared);
  keys_ += key.substr(shared);
  put_varint(values_, value.size());
  values_ += value;
  last_key_ = key;
}

Result<std::string> BlockBuilder::finish() const {
  return compress(encode(keys_) + values_, kLevel);
}

Result<Block> Block::decode(std::string_view frame) {
  const std::string plain = TRY(decompress(frame, kMaxBlockBytes));
  Decoder values(plain);
  Decoder keys(values.bytes(values.varint()));
  Block block;
  block.bytes_.reserve(plain.size() + plain.size() / 4);
  std::string key;
  while (!keys.rest().empty() && block.bytes_.size() < kMaxBlockBytes) {
    const uint64_t shared = keys.varint();
    if (shared > key.size()) keys.reject();
    key.resize(std::min<uint64_t>(shared, key.size()));
    key += keys.bytes(keys.varint());
    for (const std::string_view piece : {std::string_view(key), values.bytes(values.varint())}) {
      block.bytes_ += piece;
      block.ends_.push_back(static_cast<uint32_t>(block.bytes_.size()));
    }
  }
  if (!keys.finished() || !values.finished() || block.size() == 0) {
    return fail(kDamaged, "a block is malformed");
  }
  return block;
}

std::string_view Block::piece(size_t index) const {
  const uint32_t start = index == 0 ? 0 : ends_[index - 1];
  return std::string_view(bytes_).substr(start, ends_[index] - start);
}

size_t Block::lower_bound(std::string_view wanted) const {
  size_t low = 0;
  for (size_t high = size(); low < high;) {
    const size_t middle = (low + high) / 2;
    if (key(middle) < wanted) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace packfs::run_format

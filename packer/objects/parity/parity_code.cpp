#include "packer/objects/parity/parity_code.h"

#include <isa-l/erasure_code.h>

#include <algorithm>
#include <array>
#include <functional>

#include "base/coding.h"
#include "base/text.h"

namespace packfs {
namespace {

constexpr uint64_t kParityVersion = 1;
constexpr uint64_t kSectorBytes = 4 * kKiB;
// A limit of the code's field.
constexpr uint64_t kMostRows = 255;
constexpr uint64_t kTableBytesPerFactor = 32;

uint64_t divide_up(uint64_t amount, uint64_t by) { return (amount + by - 1) / by; }

uint32_t shard_checksum(std::string_view shard, uint64_t index) {
  return static_cast<uint32_t>(checksum(shard, index));
}

// The object is cut into shards, which fill rows. Each stripe has one shard of each row, and its
// own parity. So a burst is spread over all stripes.
struct Layout {
  uint64_t object_bytes = 0;
  uint64_t stripes = 0;
  uint64_t rows = 0;
  uint64_t parity_rows = 0;
  PACKFS_FIELDS(object_bytes, stripes, rows, parity_rows)

  static Layout of(uint64_t object_bytes, uint64_t percent) {
    Layout layout{object_bytes};
    layout.stripes = divide_up(layout.shards(), kMostRows * 100 / (100 + percent));
    layout.rows = divide_up(layout.shards(), layout.stripes);
    // Two, since even a short burst may cross the border of two shards.
    layout.parity_rows =
        std::min(layout.rows, std::max<uint64_t>(2, divide_up(layout.rows * percent, 100)));
    return layout;
  }

  bool is_possible() const {
    return object_bytes <= INT64_MAX && stripes > 0 && stripes <= shards() &&
           rows == divide_up(shards(), stripes) && parity_rows > 0 && parity_rows <= rows &&
           rows + parity_rows <= kMostRows;
  }

  uint64_t shards() const { return divide_up(object_bytes, kSectorBytes); }
  uint64_t shard_bytes(uint64_t shard = 0) const {
    return std::min(kSectorBytes, object_bytes - shard * kSectorBytes);
  }
  uint64_t row_of(uint64_t shard) const { return shard / stripes; }
  // Each row is turned, so that damage at even distances does not meet in one stripe.
  uint64_t stripe_of(uint64_t shard) const {
    return (shard + checksum(encode(row_of(shard))) % stripes) % stripes;
  }
  uint64_t parity_shards() const { return stripes * parity_rows; }
};

struct ParityHeader {
  uint64_t version = kParityVersion;
  Layout layout;
  std::string checksums;  // of the object's shards, and then of the parity's
  PACKFS_FIELDS(version, layout, checksums)

  bool matches(uint64_t index, std::string_view shard) const {
    return Decoder(std::string_view(checksums).substr(4 * index)).fixed(4) ==
           shard_checksum(shard, index);
  }
};

uint8_t* unsigned_bytes(const char* bytes) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(bytes));  // ISA-L knows no const
}

// The parity shards of all stripes. Adding a shard of the object twice takes it out again.
class Sums {
 public:
  Sums(const Layout& layout, std::string_view start) : layout_(layout), bytes_(start) {
    const auto rows = static_cast<int>(layout.rows);
    const auto parity_rows = static_cast<int>(layout.parity_rows);
    bytes_.resize(layout.parity_shards() * layout.shard_bytes());
    matrix_.resize((layout.rows + layout.parity_rows) * layout.rows);
    tables_.resize(kTableBytesPerFactor * layout.rows * layout.parity_rows);
    gf_gen_cauchy1_matrix(matrix_.data(), rows + parity_rows, rows);
    ec_init_tables(rows, parity_rows, &matrix_[layout.rows * layout.rows], tables_.data());
  }

  const std::string& bytes() const { return bytes_; }
  std::string_view shard(uint64_t index) const {
    return std::string_view(bytes_).substr(index * layout_.shard_bytes(), layout_.shard_bytes());
  }

  void add(uint64_t index, std::string_view bytes) {
    const uint64_t first = layout_.stripe_of(index) * layout_.parity_rows;
    for (uint64_t row = 0; row < layout_.parity_rows; ++row)
      targets_[row] = unsigned_bytes(shard(first + row).data());
    ec_encode_data_update(static_cast<int>(bytes.size()), static_cast<int>(layout_.rows),
                          static_cast<int>(layout_.parity_rows),
                          static_cast<int>(layout_.row_of(index)), tables_.data(),
                          unsigned_bytes(bytes.data()), targets_.data());
  }

  // The shards of one stripe that are all that as many of its sums still hold.
  std::vector<std::string> solve(const std::vector<uint64_t>& lost,
                                 const std::vector<uint64_t>& sums) const {
    const auto count = static_cast<int>(lost.size());
    std::vector<uint8_t> factors;
    std::vector<uint8_t*> known, wanted;
    std::vector shards(lost.size(), std::string(layout_.shard_bytes(), '\0'));
    for (size_t each = 0; each < lost.size(); ++each) {
      const uint64_t row = layout_.rows + sums[each] % layout_.parity_rows;
      for (const uint64_t index : lost)
        factors.push_back(matrix_[row * layout_.rows + layout_.row_of(index)]);
      known.push_back(unsigned_bytes(shard(sums[each]).data()));
      wanted.push_back(unsigned_bytes(shards[each].data()));
    }
    // Every square part of a Cauchy matrix has an inverse.
    std::vector<uint8_t> inverse(factors.size()), tables(kTableBytesPerFactor * factors.size());
    gf_invert_matrix(factors.data(), inverse.data(), count);
    ec_init_tables(count, count, inverse.data(), tables.data());
    ec_encode_data(static_cast<int>(layout_.shard_bytes()), count, count, tables.data(),
                   known.data(), wanted.data());
    return shards;
  }

 private:
  const Layout layout_;
  std::string bytes_;
  std::vector<uint8_t> matrix_, tables_;
  std::array<uint8_t*, kMostRows> targets_{};
};

using ReadRange = std::function<Result<std::string>(uint64_t offset, size_t count)>;

// A shard is short, or empty, where the object ends early.
Status for_each_shard(const Layout& layout, const ReadRange& read, uint64_t piece_bytes,
                      const std::function<void(uint64_t index, std::string_view)>& visit) {
  for (uint64_t offset = 0; offset < layout.object_bytes; offset += piece_bytes) {
    const uint64_t count = std::min(piece_bytes, layout.object_bytes - offset);
    const std::string piece = TRY(read(offset, count));
    for (uint64_t at = 0; at < count; at += kSectorBytes) {
      visit((offset + at) / kSectorBytes,
            std::string_view(piece).substr(std::min(at, piece.size()), kSectorBytes));
    }
  }
  return {};
}

// Where a read fails, it goes sector by sector, and gives zeros for a few that fail.
ReadRange past_bad_sectors(const Readable& object) {
  return [&object, patience = 32](uint64_t offset, size_t count) mutable -> Result<std::string> {
    if (auto whole = object.read(offset, count); !whole.failed_with(EIO)) return whole;
    std::string bytes;
    while (bytes.size() < count) {
      const size_t wanted = std::min<uint64_t>(kSectorBytes, count - bytes.size());
      auto sector = object.read(offset + bytes.size(), wanted);
      if (sector.failed_with(EIO) && patience-- > 0) sector = "";
      TRY(sector);
      sector->resize(wanted);
      bytes += *sector;
    }
    return bytes;
  };
}

Result<ParityHeader> take_parity_header(Decoder& in, uint64_t seed) {
  const uint64_t hash = in.fixed(8);
  const std::string_view stored = in.bytes(in.varint());
  auto header = decode<ParityHeader>(stored);
  if (checksum(stored, seed) != hash || !header || header->version != kParityVersion ||
      !header->layout.is_possible() ||
      header->checksums.size() != 4 * (header->layout.shards() + header->layout.parity_shards()))
    return fail(kDamaged, "its parity is damaged too");
  return header;
}

}  // namespace

Result<std::string> make_parity(const Readable& object, uint64_t percent, uint64_t seed) {
  // Small enough for the processor's cache.
  constexpr uint64_t kPieceBytes = 256 * kKiB;
  const uint64_t size = TRY(object.size());
  if (size == 0) return fail(kDamaged, "{} is empty", object.name());
  ParityHeader header{.layout = Layout::of(size, percent)};
  const Layout& layout = header.layout;
  Sums sums(layout, {});
  const auto note = [&](uint64_t index, std::string_view shard) {
    put_fixed(header.checksums, shard_checksum(shard, index), 4);
  };
  TRY(for_each_shard(layout, std::bind_front(&Readable::read_exactly, &object), kPieceBytes,
                     [&](uint64_t index, std::string_view shard) {
                       note(index, shard);
                       sums.add(index, shard);
                     }));
  for (uint64_t index = 0; index < layout.parity_shards(); ++index)
    note(layout.shards() + index, sums.shard(index));
  const std::string stored = encode(header);
  std::string parity;
  put_fixed(parity, checksum(stored, seed), 8);
  return parity + encode(stored) + sums.bytes();
}

Result<Patches> find_patches(const Readable& object, std::string_view parity, uint64_t seed) {
  Decoder in(parity);
  const ParityHeader header = TRY(take_parity_header(in, seed));
  const Layout& layout = header.layout;
  Sums sums(layout, in.rest());
  std::vector<std::vector<uint64_t>> sound_sums(layout.stripes), lost(layout.stripes);
  for (uint64_t index = 0; index < layout.parity_shards(); ++index) {
    if (header.matches(layout.shards() + index, sums.shard(index)))
      sound_sums[index / layout.parity_rows].push_back(index);
  }
  TRY(for_each_shard(layout, past_bad_sectors(object), 4 * kMiB,
                     [&](uint64_t index, std::string_view shard) {
                       if (header.matches(index, shard)) return sums.add(index, shard);
                       lost[layout.stripe_of(index)].push_back(index);
                     }));

  Patches patches{layout.object_bytes};
  for (uint64_t stripe = 0; stripe < layout.stripes; ++stripe) {
    if (lost[stripe].size() > sound_sums[stripe].size()) patches.complete = false;
    if (lost[stripe].size() > sound_sums[stripe].size() || lost[stripe].empty()) continue;
    auto index = lost[stripe].begin();
    for (std::string& shard : sums.solve(lost[stripe], sound_sums[stripe])) {
      shard.resize(layout.shard_bytes(*index));
      if (!header.matches(*index, shard)) return fail(kDamaged, "its parity does not fit it");
      patches.bytes[*index++ * kSectorBytes] = std::move(shard);
    }
  }
  return patches;
}

uint64_t Patches::size() const {
  uint64_t total = 0;
  for (const auto& [offset, patch] : bytes) total += patch.size();
  return total;
}

Result<std::string> Patches::read(const Readable& object, uint64_t offset, size_t count) const {
  const uint64_t end =
      offset + std::min<uint64_t>(count, object_bytes - std::min(offset, object_bytes));
  std::string out;
  for (uint64_t at = offset; at < end; at = offset + out.size()) {
    const auto patch = bytes.lower_bound(at - at % kSectorBytes);
    if (patch != bytes.end() && patch->first <= at) {
      out.append(patch->second, at - patch->first, end - at);
      continue;
    }
    const uint64_t until = patch == bytes.end() ? end : std::min(end, patch->first);
    out += TRY(object.read(at, until - at));
    out.resize(until - offset);
  }
  return out;
}

}  // namespace packfs

#include "packer/format/container_format.h"

#include "base/compression.h"
#include "base/text.h"
#include "index/tree/path.h"

namespace packfs::container_format {
namespace {

constexpr uint64_t kVersion = 1;
constexpr uint64_t kManifestMagic = 0x184D2A50;
constexpr uint64_t kSeekTableMagic = 0x184D2A5E;
constexpr uint64_t kSeekableMagic = 0x8F92EAB1;
constexpr uint64_t kHasChecksums = 0x80;
constexpr uint32_t kChecksumOfNothing = 0x51D8E999;
constexpr uint64_t kSkippableHeaderBytes = 8;
constexpr uint64_t kEntryBytes = 12;
constexpr uint64_t kMaxManifestBytes = 256 * kMiB;
constexpr std::string_view kParts = ".packfs/parts/";

std::string skippable(uint64_t magic, std::string_view payload) {
  std::string frame;
  put_fixed(frame, magic, 4);
  put_fixed(frame, payload.size(), 4);
  return frame.append(payload);
}

}  // namespace

uint64_t seek_table_bytes(uint64_t frames) {
  return kSkippableHeaderBytes + frames * kEntryBytes + kSeekFooterBytes;
}

uint64_t frames_in_footer(std::string_view footer) { return Decoder(footer).fixed(4); }

std::string encode_seek_table(const std::vector<Frame>& frames) {
  std::string payload;
  for (const Frame& frame : frames) {
    put_fixed(payload, frame.stored_bytes, 4);
    put_fixed(payload, frame.plain_bytes, 4);
    put_fixed(payload, frame.checksum, 4);
  }
  put_fixed(payload, frames.size(), 4);
  put_fixed(payload, kHasChecksums, 1);
  put_fixed(payload, kSeekableMagic, 4);
  return skippable(kSeekTableMagic, payload);
}

Result<std::vector<Frame>> decode_seek_table(std::string_view bytes) {
  Decoder in(bytes);
  in.bytes(kSkippableHeaderBytes);
  const auto field = [&] { return static_cast<uint32_t>(in.fixed(4)); };
  std::vector<Frame> frames;
  bool plausible = true;
  while (in.rest().size() > kSeekFooterBytes) {
    frames.push_back({field(), field(), field()});
    plausible = plausible && frames.back().plain_bytes <= kMaxFrameBytes;
  }
  if (!plausible || frames.empty() || encode_seek_table(frames) != bytes) {
    return fail(kDamaged, "the seek table is damaged");
  }
  return frames;
}

Result<std::string> encode_manifest(const Manifest& manifest) {
  return skippable(kManifestMagic, TRY(compress(encode(kVersion) + encode(manifest), 3)));
}

Result<Manifest> decode_manifest(std::string_view frame) {
  Decoder in(frame);
  if (in.fixed(4) != kManifestMagic || in.fixed(4) + kSkippableHeaderBytes != frame.size()) {
    return fail(kDamaged, "the manifest is damaged");
  }
  const std::string plain = TRY(decompress(in.rest(), kMaxManifestBytes));
  Decoder body(plain);
  if (const uint64_t version = body.varint(); version != kVersion) {
    return fail(ENOTSUP, "the manifest has version {}; this packfs reads version {}", version,
                kVersion);
  }
  return decode<Manifest>(body.rest());
}

Frame manifest_frame(uint64_t stored_bytes) {
  return {static_cast<uint32_t>(stored_bytes), 0, kChecksumOfNothing};
}

std::string object_name(Name name) {
  const bool leaves = holds_leaves(name.id);
  return fmt::format("{}/{:010}-{:010}.{}", leaves ? kLeafFolder : kFolder, name.generation,
                     name.id & ~kHoldsLeaves, leaves ? "leaves" : "tar.zst");
}

std::optional<Name> parse_name(std::string_view name_in_folder) {
  const auto numbers = split(name_in_folder.substr(0, name_in_folder.find('.')), '-');
  if (numbers.size() != 2) return std::nullopt;
  const Name name{parse_number(numbers[0]).value_or(0),
                  parse_number(numbers[1]).value_or(0) |
                      (name_in_folder.ends_with(".leaves") ? kHoldsLeaves : 0)};
  if (base_name(object_name(name)) != name_in_folder) return std::nullopt;
  return name;
}

std::string part_path(const Part& part) {
  return fmt::format("{}{}/{:012}@{}", kParts, part.path, part.content, part.offset);
}

std::optional<Part> parse_part_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (!path.starts_with(kParts) || slash < kParts.size()) return std::nullopt;
  const auto numbers = split(path.substr(slash + 1), '@');
  if (numbers.size() != 2) return std::nullopt;
  Part part{std::string(path.substr(kParts.size(), slash - kParts.size())),
            parse_number(numbers[0]).value_or(0), parse_number(numbers[1]).value_or(0)};
  if (part_path(part) != path) return std::nullopt;
  return part;
}

std::string copy_target(uint32_t mode, std::string_view digest) {
  return fmt::format(".packfs-copy:{:o}:{}", mode & ALLPERMS, to_hex(digest));
}

std::string digest_in_target(std::string_view target) {
  return from_hex(target.substr(target.rfind(':') + 1)).value_or("");
}

std::string unnamed_path(uint64_t number) { return fmt::format(".packfs/unnamed/{}", number); }

}  // namespace packfs::container_format

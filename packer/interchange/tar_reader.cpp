#include "packer/interchange/tar_reader.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"
#include "packer/format/tar_header.h"
#include "packer/interchange/tar_fields.h"

namespace packfs {
namespace {

// All that describes a member is held in memory, with its map of holes.
constexpr uint64_t kMaxHeaderBytes = 8 * kMiB;
constexpr TarField kName{0, 100}, kMode{100, 8}, kUid{108, 8}, kGid{116, 8}, kSize{124, 12},
    kMtime{136, 12}, kSum{148, 8}, kType{156, 1}, kTarget{157, 100}, kMagic{257, 6}, kMajor{329, 8},
    kMinor{337, 8}, kPrefix{345, 155}, kRealSize{483, 12};
constexpr std::string_view kTypesWithoutData = "123456";

std::string up_to_nul(std::string_view bytes) {
  return std::string(bytes.substr(0, bytes.find('\0')));
}
bool is_zeros(std::string_view bytes) { return bytes.find_first_not_of('\0') == bytes.npos; }
Failure bad_map() { return fail(kDamaged, "a file's map of holes is malformed"); }

Result<uint64_t> parse_pax_number(std::string_view text) {
  if (const auto number = parse_number(text); number && *number <= INT64_MAX) return *number;
  return fail(kDamaged, "a pax header has '{}' for a number", printable(text.substr(0, 40)));
}

// What pax records say of GNU's sparse formats 0.0, 0.1 and 1.0.
struct PaxSparse {
  std::optional<std::string> name;
  std::optional<uint64_t> size;
  bool map_precedes_data = false;
};

Status apply_sparse_record(std::string_view key, std::string_view value, TarMember& member,
                           PaxSparse& sparse) {
  if (key == "name") sparse.name = value;
  if (key == "size" || key == "realsize") sparse.size = TRY(parse_pax_number(value));
  if (key == "major") sparse.map_precedes_data = value != "0";
  if (key == "offset") member.data.push_back({TRY(parse_pax_number(value))});
  if (key == "numbytes") {
    if (member.data.empty()) return bad_map();
    member.data.back().length = TRY(parse_pax_number(value));
  }
  if (key == "map") {
    const std::vector<std::string_view> numbers = split(value, ',');
    if (numbers.size() % 2 != 0) return bad_map();
    for (size_t at = 0; at < numbers.size(); at += 2) {
      member.data.push_back(
          {TRY(parse_pax_number(numbers[at])), TRY(parse_pax_number(numbers[at + 1]))});
    }
  }
  return {};
}

Status apply_record(std::string_view key, std::string_view value, TarMember& member,
                    PaxSparse& sparse) {
  static const std::map<std::string_view, uint64_t TarMember::*> numbers{
      {"size", &TarMember::size},
      {"uid", &TarMember::uid},
      {"gid", &TarMember::gid},
      {"SCHILY.devmajor", &TarMember::major},
      {"SCHILY.devminor", &TarMember::minor}};
  constexpr std::string_view kSparse = "GNU.sparse.";
  if (key.starts_with(kSparse)) {
    return apply_sparse_record(key.substr(kSparse.size()), value, member, sparse);
  }
  if (value.empty() && key.find('.') == key.npos) return {};  // leaves the block's own field
  if (numbers.contains(key)) {
    member.*numbers.at(key) = TRY(parse_pax_number(value));
  } else if (key == "path" || key == "linkpath") {
    (key == "path" ? member.name : member.target) = value;
  } else if (key == "mtime") {
    member.mtime = TRY(parse_pax_time(value));
  } else if (key == "atime") {
    member.atime = TRY(parse_pax_time(value));
  } else {
    member.records.emplace_back(key, value);
  }
  return {};
}

Status check_map(const TarMember& member, uint64_t stored_bytes) {
  uint64_t end = 0, bytes = 0;
  for (const TarMember::Range& range : member.data) {
    if (range.length == 0) continue;
    if (range.offset < end || range.offset + range.length > member.size) return bad_map();
    end = range.offset + range.length;
    bytes += range.length;
  }
  return bytes == stored_bytes ? Status() : bad_map();
}

}  // namespace

bool starts_tar_header(std::string_view bytes) {
  if (bytes.size() < kTarBlockBytes) return false;
  const auto claimed = parse_tar_number(bytes.substr(kSum.at, kSum.width));
  const auto sum = static_cast<int64_t>(tar_header_sum(bytes));
  if (!claimed || *claimed == sum) return claimed.has_value();
  // Some old tars summed signed bytes.
  const auto is_high = [](char byte) { return static_cast<int8_t>(byte) < 0; };
  return *claimed == sum - 256 * std::ranges::count_if(bytes.substr(0, kTarBlockBytes), is_high);
}

bool has_tar_magic(std::string_view bytes) {
  return bytes.size() > kMagic.at && bytes.substr(kMagic.at).starts_with("ustar");
}

// What the blocks before a member's own say of it.
struct TarReader::Extensions {
  std::optional<std::string> name, target;
  std::string records;
};

Result<std::optional<TarMember>> TarReader::next() {
  TRY(in_.skip(std::exchange(data_left_, 0)));
  TRY(in_.skip(tar_padding(in_.taken())));
  header_bytes_ = 0;
  for (Extensions extensions; TRY(find_header());) {
    const char type = block_[kType.at];
    if (std::string_view("LKxXgV").find(type) == std::string_view::npos) {
      return TRY(read_member(extensions));
    }
    const uint64_t size = TRY(unsigned_field(kSize));
    const std::string body = TRY(take_header_bytes(size + tar_padding(size))).substr(0, size);
    if (type == 'L') extensions.name = up_to_nul(body);
    if (type == 'K') extensions.target = up_to_nul(body);
    if (type == 'x' || type == 'X') extensions.records += body;
    for (std::string_view records = body; type == 'g' && !is_zeros(records);) {
      const auto [key, value] = TRY(take_pax_record(records));
      if (key == "uid" || key == "gid" || key == "mtime" || key == "atime") {
        global_records_[std::string(key)] = value.substr(0, 64);
      }
    }
  }
  return std::nullopt;
}

Result<std::string_view> TarReader::read(uint64_t most) {
  const std::string_view bytes = TRY(in_.take_some(std::min(most, data_left_)));
  data_left_ -= bytes.size();
  return bytes;
}

// False at the end.
Result<bool> TarReader::find_header() {
  for (uint64_t zero_blocks = 0;;) {
    block_ = TRY(in_.take_up_to(kTarBlockBytes));
    const uint64_t doubtful = std::exchange(doubtful_bytes_, 0);
    if (block_.size() < kTarBlockBytes) {
      if (zero_blocks > 0 && !has_tar_magic(block_)) return false;
      return fail(kDamaged, "it is truncated: the mark that ends a tar is missing");
    }
    if (is_zeros(block_)) {
      ++zero_blocks;
      global_records_.clear();
    } else if (zero_blocks == 1) {
      return fail(kDamaged, "it is damaged: a tar header is all zeros");
    } else if (starts_tar_header(block_)) {
      header_bytes_ += kTarBlockBytes;
      return true;
    } else if (doubtful > 0) {
      TRY(in_.skip(doubtful + tar_padding(doubtful) - kTarBlockBytes));
    } else if (zero_blocks == 0) {
      return fail(kDamaged, "it is damaged: a tar header has a wrong checksum");
    } else if (block_.find_first_not_of(block_.front()) != std::string::npos) {
      return fail(kDamaged, "what follows the end of the tar is neither padding nor another tar");
    }
  }
}

Result<std::string> TarReader::take_header_bytes(uint64_t count) {
  if ((header_bytes_ += count) > kMaxHeaderBytes)
    return fail(kDamaged, "a header is absurdly long");
  return in_.take_exactly(count);
}

Result<TarMember> TarReader::read_member(const Extensions& extensions) {
  TarMember member{.type = block_[kType.at],
                   .permissions = static_cast<uint32_t>(TRY(unsigned_field(kMode)) & ALLPERMS),
                   .uid = static_cast<uint64_t>(TRY(parse_tar_number(field(kUid)))),
                   .gid = static_cast<uint64_t>(TRY(parse_tar_number(field(kGid)))),
                   .mtime = {TRY(parse_tar_number(field(kMtime)))},
                   .size = TRY(unsigned_field(kSize))};
  member.name = extensions.name.value_or(up_to_nul(field(kName)));
  member.target = extensions.target.value_or(up_to_nul(field(kTarget)));
  const bool is_gnu = field(kMagic) == "ustar ";
  if (has_tar_magic(block_) && !is_gnu && !extensions.name && block_[kPrefix.at] != '\0') {
    member.name.insert(0, up_to_nul(field(kPrefix)) + "/");
  }
  if (member.type == '3' || member.type == '4') {
    member.major = TRY(unsigned_field(kMajor));
    member.minor = TRY(unsigned_field(kMinor));
  }
  PaxSparse sparse;
  for (const auto& [key, value] : global_records_) TRY(apply_record(key, value, member, sparse));
  for (std::string_view records = extensions.records; !is_zeros(records);) {
    const auto [key, value] = TRY(take_pax_record(records));
    TRY(apply_record(key, value, member, sparse));
  }
  if (sparse.name) member.name = *sparse.name;

  if (kTypesWithoutData.find(member.type) != std::string_view::npos) {
    doubtful_bytes_ = std::exchange(member.size, 0);
    member.data.clear();
    return member;
  }
  data_left_ = member.size;
  if (member.type == 'S') {
    if (!is_gnu) return fail(ENOTSUP, "it has star's sparse files; unpack it with tar");
    TRY(read_gnu_map(member));
  } else if (sparse.size) {
    member.size = *sparse.size;
    if (sparse.map_precedes_data) TRY(read_pax_map(member));
  } else if (member.data.empty() && !sparse.map_precedes_data) {
    member.data = {{0, member.size}};
  }
  TRY(check_map(member, data_left_));
  return member;
}

// Four ranges lie in the header block, and 21 in each of those that follow.
Status TarReader::read_gnu_map(TarMember& member) {
  constexpr size_t kRangeBytes = 24;
  member.size = TRY(unsigned_field(kRealSize));
  for (size_t at = 386, count = 4;; at = 0, count = 21) {
    for (; count > 0; --count, at += kRangeBytes) {
      member.data.push_back({TRY(unsigned_field({at, 12})), TRY(unsigned_field({at + 12, 12}))});
    }
    if (block_[at] == '\0') return {};
    block_ = TRY(take_header_bytes(kTarBlockBytes));
  }
}

// Lines of one number each: how many ranges there are, and then the offset and length of each.
Status TarReader::read_pax_map(TarMember& member) {
  std::string text;
  const auto take_number = [&]() -> Result<uint64_t> {
    while (text.find('\n') == std::string::npos) {
      if (text.size() > kTarBlockBytes || data_left_ < kTarBlockBytes) return bad_map();
      text += TRY(take_header_bytes(kTarBlockBytes));
      data_left_ -= kTarBlockBytes;
    }
    const std::string line = text.substr(0, text.find('\n'));
    text.erase(0, line.size() + 1);
    return parse_pax_number(line);
  };
  for (uint64_t left = TRY(take_number()); left > 0; --left) {
    member.data.push_back({TRY(take_number()), TRY(take_number())});
  }
  return {};
}

std::string_view TarReader::field(TarField where) const {
  return std::string_view(block_).substr(where.at, where.width);
}

Result<uint64_t> TarReader::unsigned_field(TarField where) const {
  const int64_t number = TRY(parse_tar_number(field(where)));
  if (number < 0) return fail(kDamaged, "a tar header has a negative size or mode");
  return number;
}

}  // namespace packfs

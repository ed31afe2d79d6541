#include "packer/format/tar_header.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/text.h"

namespace packfs {
namespace {

struct Field {
  size_t at;
  size_t width;
};
constexpr Field kName{0, 100}, kMode{100, 8}, kUid{108, 8}, kGid{116, 8}, kSize{124, 12},
    kMtime{136, 12}, kChecksum{148, 8}, kType{156, 1}, kTarget{157, 100}, kMagic{257, 8},
    kMajor{329, 8}, kMinor{337, 8}, kPrefix{345, 155};

constexpr std::string_view kUstar{
    "ustar\0"
    "00",
    8};
constexpr char kHardLinkType = '1';
constexpr char kPaxType = 'x';
constexpr uint64_t kMaxPaxBytes = 64 * kMiB;

struct Type {
  uint32_t format;
  char flag;
};
constexpr std::array<Type, 6> kTypes{{{S_IFREG, '0'},
                                      {S_IFLNK, '2'},
                                      {S_IFCHR, '3'},
                                      {S_IFBLK, '4'},
                                      {S_IFDIR, '5'},
                                      {S_IFIFO, '6'}}};

class Block {
 public:
  // These two return false if the value does not fit.
  bool text(Field field, std::string_view value) {
    value.copy(&bytes_[field.at], field.width);
    return value.size() <= field.width;
  }
  bool number(Field field, uint64_t value) {
    const bool fits = value >> (3 * (field.width - 1)) == 0;
    if (!fits) value = 0;
    for (size_t i = field.width - 1; i > 0; --i, value >>= 3) {
      bytes_[field.at + i - 1] = static_cast<char>('0' + (value & 7));
    }
    return fits;
  }

  bool path(std::string_view path) {
    if (path.size() <= kName.width) return text(kName, path);
    const size_t slash = path.find('/', path.size() - kName.width - 1);
    if (slash > kPrefix.width || slash + 1 == path.size()) return text(kName, path);
    return text(kPrefix, path.substr(0, slash)) && text(kName, path.substr(slash + 1));
  }

  std::string finish(char type) && {
    bytes_[kType.at] = type;
    text(kMagic, kUstar);
    number(kChecksum, tar_header_sum(bytes_));
    return std::move(bytes_);
  }

 private:
  std::string bytes_ = std::string(kTarBlockBytes, '\0');
};

// "LENGTH KEY=VALUE\n", where LENGTH counts its own digits.
template <class T>
std::string pax_record(std::string_view key, const T& value) {
  const std::string rest = fmt::format(" {}={}\n", key, value);
  size_t length = rest.size();
  while (length != rest.size() + std::to_string(length).size()) ++length;
  return std::to_string(length) + rest;
}

std::string_view text_in(std::string_view block, Field field) {
  const std::string_view bytes = block.substr(field.at, field.width);
  return bytes.substr(0, bytes.find('\0'));
}

uint64_t number_in(std::string_view block, Field field) {
  return parse_number(text_in(block, field), 8).value_or(0);
}

template <class T>
bool parse_into(std::string_view text, T& number) {
  return std::from_chars(text.begin(), text.end(), number).ec == std::errc();
}

bool apply_pax(std::string_view records, TarHeader& header) {
  while (!records.empty()) {
    size_t length = 0;
    const size_t space = records.find(' ');
    const size_t equals = records.find('=');
    if (!parse_into(records, length) || length > records.size() || space > equals ||
        equals >= length || equals + 1 == length) {
      return false;
    }
    const std::string_view key = records.substr(space + 1, equals - space - 1);
    const std::string_view value = records.substr(equals + 1, length - equals - 2);
    if (key == "path") header.path = value;
    if (key == "linkpath") header.target = value;
    if ((key == "size" && !parse_into(value, header.size)) ||
        (key == "uid" && !parse_into(value, header.uid)) ||
        (key == "gid" && !parse_into(value, header.gid)) ||
        (key == "mtime" && !parse_into(value, header.mtime_seconds))) {
      return false;
    }
    records.remove_prefix(length);
  }
  return true;
}

}  // namespace

uint64_t tar_header_sum(std::string_view block) {
  // A fixed count and a narrow sum let the compiler use vectors.
  uint32_t sum = ' ' * kChecksum.width;
  for (size_t at = 0; at < kTarBlockBytes; ++at) sum += static_cast<uint8_t>(block[at]);
  for (const char byte : block.substr(kChecksum.at, kChecksum.width))
    sum -= static_cast<uint8_t>(byte);
  return sum;
}

std::string encode_pax_record(std::string_view key, std::string_view value) {
  return pax_record(key, value);
}

std::string encode_tar_header(const TarHeader& header, std::string_view more_records) {
  Block block;
  std::string pax;
  if (!block.path(header.path)) pax += pax_record("path", header.path);
  if (!block.text(kTarget, header.target)) pax += pax_record("linkpath", header.target);
  if (!is_utf8(pax)) pax.insert(0, pax_record("hdrcharset", "BINARY"));
  if (!block.number(kSize, header.size)) pax += pax_record("size", header.size);
  if (!block.number(kUid, header.uid)) pax += pax_record("uid", header.uid);
  if (!block.number(kGid, header.gid)) pax += pax_record("gid", header.gid);
  if (!block.number(kMtime, static_cast<uint64_t>(header.mtime_seconds))) {
    pax += pax_record("mtime", header.mtime_seconds);
  }
  block.number(kMode, header.mode & ALLPERMS);
  if (S_ISCHR(header.mode) || S_ISBLK(header.mode)) {
    block.number(kMajor, major(header.device));
    block.number(kMinor, minor(header.device));
  }
  const auto* type = std::ranges::find(kTypes, header.mode & S_IFMT, &Type::format);
  const char flag = type == kTypes.end() ? kTypes[0].flag : type->flag;
  std::string bytes = std::move(block).finish(header.hard_link ? kHardLinkType : flag);
  pax += more_records;
  if (pax.empty()) return bytes;

  Block extended;
  extended.path("pax");
  for (const Field field : {kMode, kUid, kGid, kMtime}) extended.number(field, 0);
  extended.number(kSize, pax.size());
  pax.append(tar_padding(pax.size()), '\0');
  return std::move(extended).finish(kPaxType) + pax + bytes;
}

Result<std::optional<TarHeader>> decode_tar_header(
    const std::function<Result<std::string>(uint64_t count)>& next) {
  const auto damaged = [] { return fail(kDamaged, "a tar header is damaged"); };
  const auto sound = [](std::string_view block) {
    return block.size() == kTarBlockBytes && block.substr(kMagic.at, kMagic.width) == kUstar &&
           number_in(block, kChecksum) == tar_header_sum(block);
  };
  std::string block = TRY(next(kTarBlockBytes));
  if (block == std::string(kTarBlockBytes, '\0')) return std::optional<TarHeader>();
  if (!sound(block)) return damaged();
  std::string pax;
  if (block[kType.at] == kPaxType) {
    const uint64_t size = number_in(block, kSize);
    if (size > kMaxPaxBytes) return damaged();
    pax = TRY(next(size + tar_padding(size))).substr(0, size);
    block = TRY(next(kTarBlockBytes));
    if (!sound(block)) return damaged();
  }

  TarHeader header;
  header.hard_link = block[kType.at] == kHardLinkType;
  const auto* type =
      std::ranges::find(kTypes, header.hard_link ? '0' : block[kType.at], &Type::flag);
  if (type == kTypes.end()) return damaged();
  header.path = text_in(block, kPrefix);
  header.path.append(header.path.empty() ? "" : "/").append(text_in(block, kName));
  header.mode = type->format | static_cast<uint32_t>(number_in(block, kMode) & ALLPERMS);
  header.uid = static_cast<uint32_t>(number_in(block, kUid));
  header.gid = static_cast<uint32_t>(number_in(block, kGid));
  header.mtime_seconds = static_cast<int64_t>(number_in(block, kMtime));
  header.size = number_in(block, kSize);
  header.device = makedev(static_cast<unsigned>(number_in(block, kMajor)),
                          static_cast<unsigned>(number_in(block, kMinor)));
  header.target = text_in(block, kTarget);
  if (!apply_pax(pax, header)) return damaged();
  return std::optional(std::move(header));
}

}  // namespace packfs
